"""CEL predicates. The library runs in worker processes, and the manager itself never imports it."""
