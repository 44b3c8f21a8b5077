"""RDMA devices, and the verbs calls that were tried on them."""
