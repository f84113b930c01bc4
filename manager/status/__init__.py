"""`watchbill status`: who leads, and how each controller's resources are doing."""
