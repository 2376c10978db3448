"""Watched objects, put into the cache and the queue."""
