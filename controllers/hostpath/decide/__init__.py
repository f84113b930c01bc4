"""Pure decisions: from what is observed to the pools that are served and the mounters that run."""
