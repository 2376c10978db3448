"""The plugins of kube-scheduler's default profile, written on the public API."""
