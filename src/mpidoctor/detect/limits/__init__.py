"""Limits: those that a check finds too low, and those that a watched job ran into."""
