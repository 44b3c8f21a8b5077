"""What only rdma-core's library for EFA can tell of a device."""

from __future__ import annotations

import ctypes

LIBRARY = "libefa.so.1"
VENDOR = 0x1D0F
# Of struct efadv_device_attr: its length in words, where device_caps is, and the bit in that.
_WORDS, _CAPS, _RDMA_READ = 8, 6, 1


def has_rdma_read(context: int) -> bool | None:
    attributes = (ctypes.c_uint32 * _WORDS)()
    try:
        query = ctypes.CDLL(LIBRARY).efadv_query_device
    except (OSError, AttributeError):
        return None
    if query(ctypes.c_void_p(context), attributes, ctypes.sizeof(attributes)):
        return None
    return bool(attributes[_CAPS] & _RDMA_READ)
