"""The writes that bring the cluster to the desired state."""
