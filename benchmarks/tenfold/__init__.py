"""What each controller costs with the usual number of its objects, and with ten times as many."""
