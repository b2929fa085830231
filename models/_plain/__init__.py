"""Plain and stock forms of built-in models: the oracles of their tests, and their rivals in `speed`."""
