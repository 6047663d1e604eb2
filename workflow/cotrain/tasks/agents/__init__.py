"""Goals in a text environment."""
