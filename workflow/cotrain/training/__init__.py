"""The parts of a round: its policies, steps, logs and checkpoints."""
