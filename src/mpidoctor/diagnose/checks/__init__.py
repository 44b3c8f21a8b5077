"""What the measurements of one node say about each cause."""
