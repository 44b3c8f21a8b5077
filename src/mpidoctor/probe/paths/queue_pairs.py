"""Reliable connections through the node's own libibverbs. Only a child process may use this.

A queue pair is tied to one of the peer's, and its sequence numbers start from the check's token.
It takes in one greeting of the token's size and nothing else. The peer then reads zeros from it,
so no data is written to a node, and its processor has no part in the peer's timings.
"""

from __future__ import annotations

import ctypes
import errno
import hashlib
import ipaddress
import mmap
import os
import struct
import time
from ctypes import CFUNCTYPE, addressof, byref, c_int, c_void_p
from dataclasses import replace
from typing import Any

from .. import verbs_layout as layout
from ..records.rdma_paths import IPV4, End
from ..system import errno_name

BUFFER_BYTES = 128 << 10
DEPTH = 8
# Five tries of 4.096 microseconds << 16 take 1.3 s, and up to four times that on some adapters.
_ACK_TIMEOUT, _RETRIES = 16, 4
_READS_AT_ONCE, _HOP_LIMIT, _RNR_TIMER = 4, 64, 12
# RoCE v2 drivers of some releases take the UDP source port from the LID's field.
_ROCE_SOURCE_PORT = 0xC000
_POST = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
_POLL = CFUNCTYPE(c_int, c_void_p, c_int, c_void_p)
_BUSY_SECONDS = 0.002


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
        self.zeros = self._register(bytes(BUFFER_BYTES), layout.IBV_ACCESS_REMOTE_READ)
        self.landing = self._register(bytes(BUFFER_BYTES), layout.IBV_ACCESS_LOCAL_WRITE)
        self.greeting = self._register(token, 0)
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

    def _register(self, content: bytes, access: int) -> layout.ibv_mr:
        memory = mmap.mmap(-1, len(content), mmap.MAP_PRIVATE)
        memory.write(content)
        self._memory.append(memory)
        start = addressof(ctypes.c_char.from_buffer(memory))
        region = self.create("ibv_reg_mr", self.domain, start, len(content), access)
        return layout.ibv_mr.from_address(region)


class Connection:
    """Both queue pairs of one end."""

    def __init__(self, adapter: Adapter, order: End) -> None:
        self._adapter, self._port = adapter, int(order.port.rpartition(":")[2])
        # Later releases have added to the structure.
        port = (layout.ibv_port_attr * 2)()[0]
        adapter.call("ibv_query_port", c_void_p(adapter.context), self._port, byref(port))
        self._dialling, self._queue = self._new_pair(order, 0)
        self._answering, _ = self._new_pair(order, layout.IBV_ACCESS_REMOTE_READ)
        self._completion = layout.ibv_wc()
        self._is_roce = port.link_layer == layout.IBV_LINK_LAYER_ETHERNET
        self._expect_greeting()
        self.end = self._other = replace(
            order,
            mtu_bytes=min(128 << port.active_mtu, order.mtu_bytes or BUFFER_BYTES),
            lid=port.lid,
            is_global=self._is_roce or bool(port.flags & layout.IBV_QPF_GRH_REQUIRED),
            dialling_qp=layout.start_of_ibv_qp.from_address(self._dialling).qp_num,
            answering_qp=layout.start_of_ibv_qp.from_address(self._answering).qp_num,
            buffer=adapter.zeros.addr,
            buffer_handle=adapter.zeros.rkey,
        )

    @property
    def mtu_bytes(self) -> int:
        return min(self.end.mtu_bytes or 0, self._other.mtu_bytes or 0)

    def connect(self, other: End) -> None:
        """On RoCE the kernel asks for the peer's Ethernet address here, for up to a second."""
        self._other = other
        first = int.from_bytes(hashlib.sha256(self._adapter.token).digest()[:3], "big")
        for pair, number in (
            (self._answering, other.dialling_qp),
            (self._dialling, other.answering_qp),
        ):
            self._modify(
                pair,
                "AV PATH_MTU DEST_QPN RQ_PSN MAX_DEST_RD_ATOMIC MIN_RNR_TIMER",
                qp_state=layout.IBV_QPS_RTR,
                ah_attr=self._address(),
                path_mtu=(self.mtu_bytes >> 8).bit_length(),
                dest_qp_num=number,
                rq_psn=first,
                max_dest_rd_atomic=_READS_AT_ONCE,
                min_rnr_timer=_RNR_TIMER,
            )
            self._modify(
                pair,
                "TIMEOUT RETRY_CNT RNR_RETRY SQ_PSN MAX_QP_RD_ATOMIC",
                qp_state=layout.IBV_QPS_RTS,
                timeout=_ACK_TIMEOUT,
                retry_cnt=_RETRIES,
                rnr_retry=_RETRIES,
                sq_psn=first,
                max_rd_atomic=_READS_AT_ONCE,
            )

    def greet(self) -> None:
        self._post(layout.IBV_WR_SEND, self._adapter.greeting, len(self._adapter.token))

    def read(self, size: int, times: int = 1) -> float:
        """Start so many reads, and return the time just before the first."""
        return self._post(layout.IBV_WR_RDMA_READ, self._adapter.landing, size, times)

    def wait(self, deadline: float) -> int | None:
        """The status of the oldest request, or None if it is still open at the deadline."""
        poll, completion, start = self._adapter.poll_cq, byref(self._completion), time.monotonic()
        while poll(self._queue, 1, completion) <= 0:
            if (now := time.monotonic()) > deadline:
                return None
            if now - start > _BUSY_SECONDS:
                time.sleep((now - start) / 20)
        return int(self._completion.status)

    def _new_pair(self, order: End, access: int) -> tuple[int, int]:
        adapter = self._adapter
        queue = adapter.create("ibv_create_cq", adapter.context, 2 * DEPTH, None, None, 0)
        wanted = layout.ibv_qp_init_attr(
            send_cq=queue,
            recv_cq=queue,
            cap=layout.ibv_qp_cap(DEPTH, 1, 1, 1),
            qp_type=layout.IBV_QPT_RC,
            sq_sig_all=1,
        )
        pair = adapter.create("ibv_create_qp", adapter.domain, byref(wanted))
        self._modify(
            pair,
            "PKEY_INDEX PORT ACCESS_FLAGS",
            qp_state=layout.IBV_QPS_INIT,
            pkey_index=order.pkey_index,
            port_num=self._port,
            qp_access_flags=access,
        )
        return pair, queue

    def _modify(self, pair: int, changed: str, **attributes: Any) -> None:
        mask = sum(getattr(layout, f"IBV_QP_{name}") for name in ("STATE", *changed.split()))
        self._adapter.call("ibv_modify_qp", pair, byref(layout.ibv_qp_attr(**attributes)), mask)

    def _address(self) -> layout.ibv_ah_attr:
        own, other = self.end, self._other
        text = f"::ffff:{other.gid.address}" if other.gid.family == IPV4 else other.gid.address
        route = layout.ibv_global_route(
            dgid=struct.unpack("2Q", ipaddress.IPv6Address(text).packed),
            sgid_index=own.gid.index,
            hop_limit=_HOP_LIMIT,
            traffic_class=own.traffic_class,
        )
        return layout.ibv_ah_attr(
            grh=route,
            dlid=_ROCE_SOURCE_PORT if self._is_roce else other.lid,
            sl=own.service_level,
            is_global=own.is_global or other.is_global,
            port_num=self._port,
        )

    def _expect_greeting(self) -> None:
        landing = self._adapter.landing
        piece = layout.ibv_sge(landing.addr, len(self._adapter.token), landing.lkey)
        request = layout.ibv_recv_wr(sg_list=addressof(piece), num_sge=1)
        if status := self._adapter.post_recv(self._answering, byref(request), byref(c_void_p())):
            raise VerbsError("ibv_post_recv", abs(status))

    def _post(self, opcode: int, region: layout.ibv_mr, size: int, times: int = 1) -> float:
        piece = layout.ibv_sge(region.addr, size, region.lkey)
        request = layout.ibv_send_wr(sg_list=addressof(piece), num_sge=1, opcode=opcode)
        struct.pack_into("QI", request.wr, 0, self._other.buffer, self._other.buffer_handle)
        arguments = (self._dialling, byref(request), byref(c_void_p()))
        start = time.monotonic()
        for _ in range(times):
            if status := self._adapter.post_send(*arguments):
                raise VerbsError("ibv_post_send", abs(status))
        return start
