"""The offline commands: the scheduler run on manifests, in memory and on a virtual clock."""
