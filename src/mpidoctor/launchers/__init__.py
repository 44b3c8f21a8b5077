"""Read a launcher's command line and write it again, with one class for each family."""
