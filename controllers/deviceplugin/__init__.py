"""Intel's device plugins: one DaemonSet for each resource."""
