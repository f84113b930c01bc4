"""Finding the cluster and proving who we are: kubeconfig, credentials, exec plugins and TLS."""
