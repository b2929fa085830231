"""Private: the rules that decide every number, and the profiles that name sets of them."""
