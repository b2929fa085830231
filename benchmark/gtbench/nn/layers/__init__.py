"""Private: the layers and operators that run in every epoch."""
