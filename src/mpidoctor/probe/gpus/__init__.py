"""The child of a watcher that reads the GPUs. Only it ever loads NVIDIA's library."""
