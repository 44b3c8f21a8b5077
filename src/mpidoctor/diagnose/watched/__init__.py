"""What the samples and last states of a watched job say about each cause."""
