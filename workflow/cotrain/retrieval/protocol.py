"""What our server and client agree on, beyond Search-R1's `POST /retrieve`."""

PATH = "/retrieve"
DEFAULT_TOPK = 3

# Search-R1's trainer sends all searches of a step at once, which can be thousands.
MAX_QUERIES = 8192
MAX_TOPK = 1000
MAX_HITS = 100_000  # queries times topk
MAX_BODY_BYTES = 8 << 20
