"""What-if: the scheduler run on manifests, on the in-memory cluster and a virtual clock."""
