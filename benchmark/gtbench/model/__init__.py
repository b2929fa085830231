"""Private: what a model is, and the registry that finds models."""
