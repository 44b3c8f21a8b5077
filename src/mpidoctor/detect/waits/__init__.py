"""Jobs that stand still: who waits for whom."""
