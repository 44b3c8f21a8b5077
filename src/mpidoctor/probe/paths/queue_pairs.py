"""Reliable connections through the node's own libibverbs. Only a child process may use this.

A queue pair is tied to one of the peer's, and its sequence numbers start from the check's token.
It takes in one greeting of the token's size. If that is the token, it answers with the key to some
zeros. The peer reads those, so nothing more is written to a node, and its processor has no part in
the peer's timings.
"""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import struct
import time
from ctypes import addressof, byref, c_void_p, string_at
from dataclasses import replace
from typing import Any, NamedTuple

from .. import verbs_layout as layout
from ..records.rdma_paths import IPV4, End
from .adapter import BUFFER_BYTES, WELCOME, Adapter, VerbsError

DEPTH = 8
# Five tries of 4.096 microseconds << 16 take 1.3 s, and up to four times that on some adapters.
_ACK_TIMEOUT, _RETRIES = 16, 4
_READS_AT_ONCE, _HOP_LIMIT, _RNR_TIMER = 4, 64, 12
# RoCE v2 drivers of some releases take the UDP source port from the LID's field.
_ROCE_SOURCE_PORT = 0xC000
_BUSY_SECONDS = 0.002


class _Pair(NamedTuple):
    """A queue pair, its completion queues, and the room for the one message that it takes in."""

    handle: int
    sent: int
    received: int
    inbox: layout.ibv_mr


class Connection:
    """Both queue pairs of one end."""

    def __init__(self, adapter: Adapter, order: End) -> None:
        self._adapter, self._port = adapter, int(order.port.rpartition(":")[2])
        # Later releases have added to the structure.
        port = (layout.ibv_port_attr * 2)()[0]
        adapter.call("ibv_query_port", c_void_p(adapter.context), self._port, byref(port))
        self._dialling = self._new_pair(order, 0, WELCOME.size)
        self._answering = self._new_pair(order, layout.IBV_ACCESS_REMOTE_READ, len(adapter.token))
        self._zeros = (0, 0)
        self._is_roce = port.link_layer == layout.IBV_LINK_LAYER_ETHERNET
        self.end = self._other = replace(
            order,
            mtu_bytes=min(128 << port.active_mtu, order.mtu_bytes or BUFFER_BYTES),
            lid=port.lid,
            is_global=self._is_roce or bool(port.flags & layout.IBV_QPF_GRH_REQUIRED),
            dialling_qp=layout.start_of_ibv_qp.from_address(self._dialling.handle).qp_num,
            answering_qp=layout.start_of_ibv_qp.from_address(self._answering.handle).qp_num,
        )

    @property
    def mtu_bytes(self) -> int:
        return min(self.end.mtu_bytes or 0, self._other.mtu_bytes or 0)

    def connect(self, other: End) -> None:
        """On RoCE the kernel asks for the peer's Ethernet address here, for up to a second."""
        self._other = other
        first = int.from_bytes(hashlib.sha256(self._adapter.token).digest()[:3], "big")
        for pair, number in (
            (self._answering.handle, other.dialling_qp),
            (self._dialling.handle, other.answering_qp),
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
        self._send(self._dialling, self._adapter.greeting)

    def answer_greeting(self) -> bool:
        """Return whether one has come. Any but the token gets no answer."""
        if (greeting := self._message(self._answering, 0)) is None:
            return False
        if hmac.compare_digest(greeting, self._adapter.token):
            self._send(self._answering, self._adapter.welcome)
        return True

    def is_welcomed(self, deadline: float) -> bool:
        if len(answer := self._message(self._dialling, deadline) or b"") != WELCOME.size:
            return False
        self._zeros = WELCOME.unpack(answer)
        return True

    def read(self, size: int, times: int = 1) -> float:
        """Start so many reads, and return the time just before the first."""
        landing = self._adapter.landing
        return self._post(self._dialling, layout.IBV_WR_RDMA_READ, landing, size, times)

    def wait(self, deadline: float) -> int | None:
        """The status of the oldest request, or None if it is still open at the deadline."""
        completion = self._completion(self._dialling.sent, deadline)
        return int(completion.status) if completion else None

    def _message(self, pair: _Pair, deadline: float) -> bytes | None:
        """None if nothing has come, and empty if the queue pair has failed."""
        if not (completion := self._completion(pair.received, deadline)):
            return None
        is_good = completion.status == layout.IBV_WC_SUCCESS
        return string_at(pair.inbox.addr, completion.byte_len) if is_good else b""

    def _completion(self, queue: int, deadline: float) -> layout.ibv_wc | None:
        completion = layout.ibv_wc()
        poll, place, start = self._adapter.poll_cq, byref(completion), time.monotonic()
        while poll(queue, 1, place) <= 0:
            if (now := time.monotonic()) > deadline:
                return None
            if now - start > _BUSY_SECONDS:
                time.sleep((now - start) / 20)
        return completion

    def _new_pair(self, order: End, access: int, inbox_bytes: int) -> _Pair:
        adapter = self._adapter
        sent, received = (
            adapter.create("ibv_create_cq", adapter.context, size, None, None, 0)
            for size in (2 * DEPTH, 1)
        )
        wanted = layout.ibv_qp_init_attr(
            send_cq=sent,
            recv_cq=received,
            cap=layout.ibv_qp_cap(DEPTH, 1, 1, 1),
            qp_type=layout.IBV_QPT_RC,
            sq_sig_all=1,
        )
        handle = adapter.create("ibv_create_qp", adapter.domain, byref(wanted))
        self._modify(
            handle,
            "PKEY_INDEX PORT ACCESS_FLAGS",
            qp_state=layout.IBV_QPS_INIT,
            pkey_index=order.pkey_index,
            port_num=self._port,
            qp_access_flags=access,
        )
        inbox = adapter.register(bytes(inbox_bytes), layout.IBV_ACCESS_LOCAL_WRITE)
        piece = layout.ibv_sge(inbox.addr, inbox_bytes, inbox.lkey)
        request = layout.ibv_recv_wr(sg_list=addressof(piece), num_sge=1)
        if status := adapter.post_recv(handle, byref(request), byref(c_void_p())):
            raise VerbsError("ibv_post_recv", abs(status))
        return _Pair(handle, sent, received, inbox)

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

    def _send(self, pair: _Pair, message: layout.ibv_mr) -> None:
        self._post(pair, layout.IBV_WR_SEND, message, message.length, 1)

    def _post(
        self, pair: _Pair, opcode: int, region: layout.ibv_mr, size: int, times: int
    ) -> float:
        piece = layout.ibv_sge(region.addr, size, region.lkey)
        request = layout.ibv_send_wr(sg_list=addressof(piece), num_sge=1, opcode=opcode)
        struct.pack_into("QI", request.wr, 0, *self._zeros)
        arguments = (pair.handle, byref(request), byref(c_void_p()))
        start = time.monotonic()
        for _ in range(times):
            if status := self._adapter.post_send(*arguments):
                raise VerbsError("ibv_post_send", abs(status))
        return start
