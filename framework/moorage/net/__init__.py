"""The HTTP client that reaches the API server and extenders."""
