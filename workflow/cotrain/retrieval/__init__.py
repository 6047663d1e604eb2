"""Search over a corpus: in this process, or through a server."""
