"""The reconciler of SelfNodeRemediations: it fences a node, has it rebooted, and releases its workloads."""
