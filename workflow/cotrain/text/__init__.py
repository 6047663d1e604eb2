"""Decoding users' text files, with limits on their size."""
