"""Real launchers, a real Slurm and a real RDMA device, for the tests to use."""
