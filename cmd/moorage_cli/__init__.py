"""The `moorage` command: argument parsing and printing."""
