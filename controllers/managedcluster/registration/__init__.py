"""The reconciler that takes a cluster from its creation to its acceptance or denial."""
