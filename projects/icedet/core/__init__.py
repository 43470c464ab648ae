"""Arrays, files and geometry. Nothing here imports torch."""
