"""The resources of a process that have a limit, and how much of each is left."""

from __future__ import annotations

import math
from typing import NamedTuple

from mpidoctor.diagnose.watched.lives import Life
from mpidoctor.knowledge.values import format_size
from mpidoctor.probe.records.node import UNLIMITED, NodeReport


class Resource(NamedTuple):
    cause: str
    field: str
    limit_name: str
    words: str

    @property
    def is_size(self) -> bool:
        return self.field.endswith("_kib")

    def amount(self, value: float) -> str:
        return format_size(value) if self.is_size else f"{value:,.0f}"

    def scaled(self, reading: float) -> float:
        return reading * 1024 if self.is_size else reading

    def limit(self, life: Life, node: NodeReport | None) -> float | None:
        """Infinite when there is none, and None when it is not known."""
        if self.field == "mappings":
            return node.sysctl.get(self.limit_name) if node else None
        limit = life.process.limits.get(self.limit_name)
        if self.field == "pinned_kib" and node and "ipc_lock" in node.capabilities:
            return math.inf
        return None if limit is None else math.inf if limit.soft == UNLIMITED else limit.soft

    def share(self, used: float, limit: float) -> str:
        if limit == math.inf:
            return f"{self.amount(used)} {self.words} (no limit)"
        if self is DESCRIPTORS:
            used = min(used, limit)  # An inherited one can be numbered above the limit.
        return f"{self.amount(used)} of {self.amount(limit)} {self.words}"


MAPPINGS = Resource("map-count-limit", "mappings", "vm.max_map_count", "mappings")
ADDRESS_SPACE = Resource("address-space-limit", "virtual_kib", "address_space", "of address space")
DATA = Resource("address-space-limit", "data_kib", "data_size", "of private data")
PINNED = Resource("memlock-limit", "pinned_kib", "memlock", "pinned")
LOCKED = Resource("memlock-limit", "locked_kib", "memlock", "locked")
DESCRIPTORS = Resource("open-files-limit", "descriptors", "open_files", "descriptors")
RESOURCES = (MAPPINGS, ADDRESS_SPACE, DATA, PINNED, LOCKED, DESCRIPTORS)
