"""How a watch event becomes a reconcile: sources, predicates, the work queue, workers and caches."""
