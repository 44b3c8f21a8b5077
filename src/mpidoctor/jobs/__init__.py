"""Many jobs, each judged by itself, and what they have in common."""
