"""A node's RDMA devices, and what real verbs calls did on them."""

from msgspec import Struct


class Rdma(Struct, frozen=True):
    pass
