"""How much of a rank the watcher traces."""

# Nothing; one thread of the MPI library; the main thread of every process.
SAMPLE, HELPER, FULL = "sample", "helper", "full"
