"""Stand-ins for the Kubernetes controllers that scheduling depends on."""
