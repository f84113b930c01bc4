"""Pure decisions: which images a resource runs, and what its DaemonSet should be."""
