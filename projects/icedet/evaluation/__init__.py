"""The one metric, its curves, and comparisons between runs."""
