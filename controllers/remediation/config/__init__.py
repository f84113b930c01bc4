"""The reconciler of the SelfNodeRemediationConfig: it keeps the agents' certificates and their DaemonSet."""
