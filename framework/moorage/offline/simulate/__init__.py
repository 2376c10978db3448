"""`simulate`: pods scheduled until nothing can change, and the figures of that run."""
