"""Busy threads that share cores while others idle."""
