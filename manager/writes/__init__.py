"""How a reconcile writes: the writer, children, batches and damping. The fence is in `manager.election`."""
