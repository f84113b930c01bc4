"""KubeVirt's HostPathProvisioner: the CSI driver, its storage pools and their mounter."""
