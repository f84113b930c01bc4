"""Open Cluster Management's Placement scheduler."""
