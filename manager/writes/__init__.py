"""How a reconcile writes: the writer, children, batches and damping."""
