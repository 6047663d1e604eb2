"""Generated tasks with exact truth, on which a tiny model is trained from scratch."""
