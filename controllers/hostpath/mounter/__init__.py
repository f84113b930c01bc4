"""Mounts a pool's volume on the host. One runs for each pool on each node, so it imports nothing heavy."""
