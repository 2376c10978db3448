"""Each profile's plugins, and how their hooks are called."""
