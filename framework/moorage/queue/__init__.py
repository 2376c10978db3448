"""Pending pods: which goes next, and what each of the others waits for."""
