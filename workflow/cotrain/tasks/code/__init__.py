"""Programs that have to pass unit tests."""
