"""The pure decisions: which works to create, update, keep or delete. Start at `plan.py`."""
