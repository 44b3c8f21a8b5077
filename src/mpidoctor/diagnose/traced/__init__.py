"""What the call stacks of a traced job say about each cause."""
