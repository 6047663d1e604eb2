"""`cotrain doctor`: what would go wrong after hours in the queue, found beforehand."""
