"""Questions whose answers have to be looked up in a corpus."""
