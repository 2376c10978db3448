"""Fixtures that pytest finds by itself."""
