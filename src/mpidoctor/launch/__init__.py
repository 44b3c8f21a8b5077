"""Read a launcher's command line, put the probe in front of each rank, and supervise."""
