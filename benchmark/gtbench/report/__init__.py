"""Private: tables, figures and the page. Nothing here imports torch."""
