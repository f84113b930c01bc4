"""Our parsers, with inputs that are made to be slow."""
