"""Self Node Remediation: the manager's side, and the agent on each node."""
