"""Text environments, and the worker processes that they run in."""
