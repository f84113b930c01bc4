"""Open Cluster Management's ManifestWorkReplicaSet: one work for each selected cluster."""
