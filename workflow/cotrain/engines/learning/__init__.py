"""Gradients and optimisers, on one rank or many."""
