"""Private: tests, ranks and ratings of recorded runs. Nothing here draws, or imports torch."""
