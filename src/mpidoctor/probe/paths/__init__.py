"""The test of the paths between a job's nodes. supervise/paths.py gives the orders."""
