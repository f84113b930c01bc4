"""Open Cluster Management's ManifestWorkReplicaSet ("set" here): a ManifestWork ("work") for each selected cluster."""
