"""Writes the parts of the Helm chart that follow from the plug-ins' declarations. `make chart` runs it."""
