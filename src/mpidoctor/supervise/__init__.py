"""Run a job or the probe through a launcher, relay its output and signals, and end it."""
