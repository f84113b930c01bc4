"""What should be true: one package for each controller. They meet only through objects in the cluster."""
