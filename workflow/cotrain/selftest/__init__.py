"""`cotrain selftest`: find out in minutes, and without a network, whether this machine can train."""
