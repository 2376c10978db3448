"""The plugins that place pods with volumes."""
