"""Health, metrics and debug routes, served over HTTPS."""
