"""Gangs in racks: the tree of domains, and the layouts to try."""
