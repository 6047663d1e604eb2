"""From generations to metrics and intervals."""
