"""Argument parsing for the ``icedet`` command."""
