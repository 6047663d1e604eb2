"""Tasks with a short answer: mathematics, choices, reading and a user's own."""
