"""Prediction, runtimes, export and tiling."""
