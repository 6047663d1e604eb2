"""The concepts that methods and engines share. Nothing in here imports torch."""
