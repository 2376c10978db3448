"""`snapshot`: a live cluster's objects, listed and scrubbed."""
