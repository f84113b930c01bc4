"""Measurements on the sandbox. Run one with `python -m benchmarks.NAME`."""
