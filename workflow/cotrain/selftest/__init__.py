"""`cotrain selftest` shows in minutes, and without a network, whether this machine can train."""
