"""Seeded, labelled pictures for demos and tests."""
