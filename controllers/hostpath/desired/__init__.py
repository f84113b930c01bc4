"""Pure builders of the desired objects. Each takes an `Install`."""
