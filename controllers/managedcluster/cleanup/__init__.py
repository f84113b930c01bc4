"""The reconciler that removes what a deleted cluster leaves behind."""
