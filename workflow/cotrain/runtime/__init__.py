"""What every job runs inside: its lock, ranks, tools, shards and evaluation."""
