"""Sampling and learning. Methods never import these."""
