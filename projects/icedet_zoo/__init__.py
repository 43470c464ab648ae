"""Comparison detectors that MMDetection and MMYOLO lack."""
