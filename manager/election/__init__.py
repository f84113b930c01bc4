"""Leader election, and the fence that stops the writes of a former leader."""
