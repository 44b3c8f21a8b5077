"""Runs on compute nodes. It gathers and never judges, with the standard library alone."""
