"""What a plug-in declares: its controllers, their setup and settings, RBAC permissions and manifests."""
