"""Private: planning, tuning, training and the workers."""
