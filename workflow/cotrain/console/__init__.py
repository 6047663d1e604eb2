"""What a terminal or a batch job's file shows of a run."""
