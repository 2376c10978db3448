"""Acting on decisions: taking room, binding, evicting and reporting."""
