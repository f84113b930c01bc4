"""How a watch event becomes a reconcile.

`sources` turns each event into keys, unless `predicates` filters it out. The keys wait in the `workqueue` until
`workers` call `reconcile`, which reads from a `cache`. `expectations` holds a key until its writes are in the caches.
"""
