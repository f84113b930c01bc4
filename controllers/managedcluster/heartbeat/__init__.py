"""The reconciler that marks a cluster Unknown when its agent stops renewing its Lease."""
