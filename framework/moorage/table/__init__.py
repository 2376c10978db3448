"""The nodes and their pods as NumPy columns."""
