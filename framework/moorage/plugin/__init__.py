"""The contract between the framework and its plugins: hooks, the handle and their values."""
