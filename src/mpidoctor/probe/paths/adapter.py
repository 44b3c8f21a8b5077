"""An RDMA device, opened through the node's own libibverbs. Only a child process may use this."""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import struct
from ctypes import CFUNCTYPE, addressof, c_int, c_void_p
from typing import Any

from .. import verbs_layout as layout
from ..system import errno_name

BUFFER_BYTES = 128 << 10
# The address of the zeros and their remote key, in an order that nodes of any kind agree on.
WELCOME = struct.Struct("!QI")
_POST = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
_POLL = CFUNCTYPE(c_int, c_void_p, c_int, c_void_p)


class VerbsError(Exception):
    def __init__(self, function: str, number: int) -> None:
        self.errno = errno_name(number)
        super().__init__(f"{function}: {self.errno}")


class Adapter:
    """An open device, with the memory that all its queue pairs share."""

    def __init__(self, verbs: ctypes.CDLL, name: str, token: bytes) -> None:
        self._verbs, self.token = verbs, token
        self.context = self.create("ibv_open_device", self._find(name))
        self.domain = self.create("ibv_alloc_pd", self.context)
        self._memory: list[mmap.mmap] = []
        zeros = self.register(bytes(BUFFER_BYTES), layout.IBV_ACCESS_REMOTE_READ)
        self.landing = self.register(bytes(BUFFER_BYTES), layout.IBV_ACCESS_LOCAL_WRITE)
        self.greeting = self.register(token, 0)
        self.welcome = self.register(WELCOME.pack(zeros.addr, zeros.rkey), 0)
        table = layout.start_of_ibv_context.from_address(self.context).ops
        self.post_send, self.post_recv = _POST(table.post_send), _POST(table.post_recv)
        self.poll_cq = _POLL(table.poll_cq)

    def create(self, function: str, *arguments: Any) -> Any:
        if result := getattr(self._verbs, function)(*arguments):
            return result
        raise VerbsError(function, ctypes.get_errno())

    def call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._verbs, function)(*arguments):
            raise VerbsError(function, ctypes.get_errno() if status == -1 else abs(status))

    def _find(self, name: str) -> Any:
        devices, index = self.create("ibv_get_device_list", None), 0
        while devices[index]:
            if self._verbs.ibv_get_device_name(devices[index]) == os.fsencode(name):
                return devices[index]
            index += 1
        raise VerbsError("ibv_get_device_list", errno.ENODEV)

    def register(self, content: bytes, access: int) -> layout.ibv_mr:
        memory = mmap.mmap(-1, len(content), mmap.MAP_PRIVATE)
        memory.write(content)
        self._memory.append(memory)
        start = addressof(ctypes.c_char.from_buffer(memory))
        region = self.create("ibv_reg_mr", self.domain, start, len(content), access)
        return layout.ibv_mr.from_address(region)
