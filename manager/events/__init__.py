"""Kubernetes Events: recording them, and keeping them from flooding the cluster."""
