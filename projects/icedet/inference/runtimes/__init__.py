"""Interchangeable engines that run a model on a batch of letterboxed images."""
