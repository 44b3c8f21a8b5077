"""The memory of GPUs: who held it, and whether it ran out."""
