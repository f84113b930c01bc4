"""Open Cluster Management's hub-side registration of clusters."""
