"""What the built-in kinds may hold: types from Kubernetes' OpenAPI, and a check against them."""
