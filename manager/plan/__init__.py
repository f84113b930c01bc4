"""`watchbill plan`: the real reconcilers, run once with every write as a dry run."""
