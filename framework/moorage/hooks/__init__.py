"""The contracts between the framework, its plugins and its backends."""
