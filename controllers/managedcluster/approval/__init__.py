"""The reconciler that approves the certificate requests of agents."""
