"""The verbs calls that are tried on one device. verbs.py runs them in a child."""

from __future__ import annotations

import ctypes
import mmap
import os
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import replace
from typing import Any

from . import efa
from . import verbs_layout as layout
from .records.encoding import to_json
from .records.rdma import VerbsTrial
from .system import errno_name

REGISTER_BYTES = 128 << 20
# The kernel charges every registration anew, even of the same pages. So one small buffer, shared
# by all children, finds the limit quickly and cannot exhaust a node or cgroup that is nearly full.
BUFFER_BYTES = 8 << 20
_QUEUE_DEPTH = 16
_QKEYS = {"ordinary_qkey": 0x7F00FF00, "privileged_qkey": 0xFF00FF00}
_LIMITS = ("max_qp", "max_qp_wr", "max_cq", "max_cqe", "max_mr", "max_pd", "max_srq", "max_ah")
UNFINISHED = "unfinished"
# The result's type, then the arguments'.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "ibv_get_device_list": (POINTER(c_void_p), c_void_p),
    "ibv_get_device_name": (c_char_p, c_void_p),
    "ibv_open_device": (c_void_p, c_void_p),
    "ibv_query_device": (c_int, c_void_p, c_void_p),
    "ibv_alloc_pd": (c_void_p, c_void_p),
    "ibv_reg_mr": (c_void_p, c_void_p, c_void_p, c_size_t, c_int),
    "ibv_create_cq": (c_void_p, c_void_p, c_int, c_void_p, c_void_p, c_int),
    "ibv_create_srq": (c_void_p, c_void_p, c_void_p),
    "ibv_create_qp": (c_void_p, c_void_p, c_void_p),
    "ibv_modify_qp": (c_int, c_void_p, c_void_p, c_int),
}


def load(library: str) -> ctypes.CDLL:
    verbs = ctypes.CDLL(library, mode=ctypes.RTLD_GLOBAL, use_errno=True)
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(verbs, name)
        function.restype, function.argtypes = result, arguments
    return verbs


class Trial:
    """Runs in the child, and sends all that it knows before and after each call."""

    def __init__(self, pipe: int, buffer: mmap.mmap) -> None:
        self._pipe = pipe
        self._buffer = buffer
        self._report = VerbsTrial(steps={"start": "ok"})

    def run(self, library: str, name: str, port: int) -> None:
        device = self._load(library) and self._find(name)
        context = device and self._create("open", "ibv_open_device", device)
        if not context:
            return
        attributes = layout.ibv_device_attr()
        if self._call("query", "ibv_query_device", context, byref(attributes)):
            limits = {limit: getattr(attributes, limit) for limit in _LIMITS}
            self._report = replace(self._report, limits=limits)
        if attributes.vendor_id == efa.VENDOR:
            self._report = replace(self._report, has_rdma_read=efa.has_rdma_read(context))
        domain = self._create("alloc_pd", "ibv_alloc_pd", context)
        if not domain:
            return
        queue = self._create("create_cq", "ibv_create_cq", context, _QUEUE_DEPTH, None, None, 0)
        if attributes.max_srq:
            shared = layout.ibv_srq_init_attr(attr=layout.ibv_srq_attr(_QUEUE_DEPTH, 1))
            self._create("create_srq", "ibv_create_srq", domain, byref(shared))
        if queue:
            self._create_pair("create_rc_qp", domain, queue, layout.IBV_QPT_RC)
            self._try_qkeys(domain, queue, port)
        # Last, since it uses up the locked memory that queues need too.
        self._register(domain)

    def _load(self, library: str) -> bool:
        self._record("load", UNFINISHED)
        try:
            self._verbs = load(library)
        except (OSError, AttributeError) as error:
            self._report = replace(self._report, load_error=str(error))
            self._record("load", "failed")
            return False
        self._record("load", "ok")
        return True

    def _find(self, name: str) -> Any:
        devices = self._create("find", "ibv_get_device_list", None)
        if not devices:
            return None
        index = 0
        while devices[index]:
            if self._verbs.ibv_get_device_name(devices[index]) == os.fsencode(name):
                return devices[index]
            index += 1
        self._record("find", "ENODEV")
        return None

    def _create_pair(self, step: str, domain: int, queue: int, kind: int) -> Any:
        capacity = layout.ibv_qp_cap(_QUEUE_DEPTH, _QUEUE_DEPTH, 1, 1)
        wanted = layout.ibv_qp_init_attr(send_cq=queue, recv_cq=queue, cap=capacity, qp_type=kind)
        return self._create(step, "ibv_create_qp", domain, byref(wanted))

    def _try_qkeys(self, domain: int, queue: int, port: int) -> None:
        mask = (
            layout.IBV_QP_STATE | layout.IBV_QP_PKEY_INDEX | layout.IBV_QP_PORT | layout.IBV_QP_QKEY
        )
        for step, qkey in _QKEYS.items():
            pair = self._create_pair("create_ud_qp", domain, queue, layout.IBV_QPT_UD)
            wanted = layout.ibv_qp_attr(qp_state=layout.IBV_QPS_INIT, qkey=qkey, port_num=port)
            if not pair or not self._call(step, "ibv_modify_qp", pair, byref(wanted), mask):
                return

    def _register(self, domain: int) -> None:
        """Whole buffers until one is refused, then ever smaller parts, to find the last page."""
        address = ctypes.addressof(ctypes.c_char.from_buffer(self._buffer))
        access = layout.IBV_ACCESS_LOCAL_WRITE
        size, total, outcome = BUFFER_BYTES, 0, "ok"
        while total < REGISTER_BYTES and size >= mmap.PAGESIZE:
            if self._create("register", "ibv_reg_mr", domain, address, size, access):
                total += size
                self._report = replace(self._report, registered_bytes=total)
            elif outcome == "ok":
                outcome = self._report.steps["register"]
            if outcome != "ok":
                size //= 2
        self._record("register", outcome)

    def _create(self, step: str, function: str, *arguments: Any) -> Any:
        """For the calls that return a pointer, or NULL and set errno."""
        result = self._invoke(step, function, arguments)
        self._record(step, "ok" if result else errno_name(ctypes.get_errno()))
        return result

    def _call(self, step: str, function: str, *arguments: Any) -> bool:
        """For the calls that return an errno; some providers return -1 and set it."""
        status = self._invoke(step, function, arguments)
        number = ctypes.get_errno() if status == -1 else abs(status)
        self._record(step, errno_name(number) if status else "ok")
        return not status

    def _invoke(self, step: str, function: str, arguments: tuple[Any, ...]) -> Any:
        self._record(step, UNFINISHED)
        ctypes.set_errno(0)
        return getattr(self._verbs, function)(*arguments)

    def _record(self, step: str, outcome: str) -> None:
        self._report.steps[step] = outcome
        os.write(self._pipe, to_json(self._report) + b"\n")
