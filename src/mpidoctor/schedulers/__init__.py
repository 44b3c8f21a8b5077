"""Ask the batch system about jobs and allocations, with one class for each scheduler."""
