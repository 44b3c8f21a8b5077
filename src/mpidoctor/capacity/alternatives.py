"""Other ways to run a job that does not fit, least disruptive first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.capacity.cxi import match_mode
from mpidoctor.capacity.openib import MCA, RECEIVE_QUEUES, is_over_rdmacm
from mpidoctor.capacity.setup import Setup


class Option(NamedTuple):
    text: str
    settings: dict[str, str]
    setup: Setup


def alternatives(setup: Setup) -> Iterator[Option]:
    if not setup.shared_memory:
        yield Option("Use shared memory within a node.", {}, setup._replace(shared_memory=True))
    for text, transport, settings in _changes(setup):
        version = setup.version if transport[:3] == setup.transport[:3] else None
        changed = setup._replace(
            transport=transport, version=version, settings={**setup.settings, **settings}
        )
        if changed != setup:
            yield Option(text, settings, changed)
    if setup.ranks_per_node > 1:
        half = setup.ranks_per_node // 2
        fewer = setup._replace(ranks_per_node=half)
        yield Option(f"Run {half} ranks a node, with more threads each.", {}, fewer)


def _changes(setup: Setup) -> Iterator[tuple[str, str, dict[str, str]]]:
    if setup.transport == "openib":
        yield from _openib_changes(setup)
    if setup.transport.startswith(("ucx", "openib")):
        switch = {"OMPI_MCA_pml": "ucx"} if setup.transport == "openib" else {}
        needs = " It needs an Open MPI built with UCX." if switch else ""
        local = ",sm,self" if setup.shared_memory else ",self"
        if setup.adapter.has_dc and setup.transport != "ucx-dc":
            text = f"Use DC, whose queue pairs do not grow with peers.{needs}"
            yield text, "ucx-dc", {**switch, "UCX_TLS": f"dc{local}"}
        if setup.transport != "ucx-ud":
            text = f"Use UD: one queue pair, and less bandwidth for large messages.{needs}"
            yield text, "ucx-ud", {**switch, "UCX_TLS": f"ud{local}"}
    if setup.transport.startswith("ucx"):
        yield "Post fewer receive buffers.", setup.transport, {"UCX_IB_RX_QUEUE_LEN": "512"}
        if setup.bond_ports > 1:
            text = "Use one port of the bond for each peer, with less bandwidth to it."
            yield text, setup.transport, {"UCX_IB_NUM_PATHS": "1"}
    for text, settings in _native_changes(setup):
        yield text, setup.transport, settings
    if setup.transport.startswith("ofi-rxm"):
        yield "Share the receive buffers.", "ofi-rxm-srx", {"FI_OFI_RXM_USE_SRX": "1"}
        yield "Post fewer receive buffers.", setup.transport, {"FI_OFI_RXM_MSG_RX_SIZE": "32"}
    if setup.transport.startswith("mvapich2"):
        if not setup.is_on(True, "MV2_USE_SRQ"):
            yield "Share the receive buffers.", setup.transport, {"MV2_USE_SRQ": "1"}
        if setup.adapter.has_xrc:
            yield "Use XRC: a queue pair for each node.", "mvapich2-xrc", {"MV2_USE_XRC": "1"}
        hybrid = {"MV2_USE_UD_HYBRID": "1", "MV2_HYBRID_ENABLE_THRESHOLD": "1"}
        yield "Use UD beyond 64 peers (a build with --enable-hybrid).", "mvapich2-hybrid", hybrid


def _native_changes(setup: Setup) -> Iterator[tuple[str, dict[str, str]]]:
    """Those of Slingshot, EFA and Omni-Path."""
    if setup.transport == "ofi-cxi":
        sizes = {"FI_CXI_OFLOW_BUF_SIZE": "2097152"}
        if match_mode(setup) != "hardware":
            sizes["FI_CXI_REQ_BUF_SIZE"] = "2097152"
        yield "Use smaller buffers for early messages; a burst then stalls its senders.", sizes
    if setup.transport == "ofi-efa":
        yield "Keep fewer packet buffers.", {"FI_EFA_RX_SIZE": "1024", "FI_EFA_TX_SIZE": "1024"}
    if setup.transport == "ofi-opx" and not setup.is_before("2.2"):
        yield "Let ranks share contexts, which slows them.", {"FI_OPX_CONTEXT_SHARING": "1"}
    if setup.transport == "psm2":
        sharing = {"PSM2_SHAREDCONTEXTS": "1"}
        if "PSM2_RANKS_PER_CONTEXT" in setup.settings:
            sharing["PSM2_RANKS_PER_CONTEXT"] = "8"
        yield "Let ranks share contexts, which slows them.", sharing


def _openib_changes(setup: Setup) -> Iterator[tuple[str, str, dict[str, str]]]:
    # rdmacm needs a P queue first.
    needs_p = is_over_rdmacm(setup)
    first = "P,128,64,32,32" if needs_p else "S,12288,128,64,32"
    largest = setup.number(65536, f"{MCA}max_send_size")
    options = [("Use two queues, with shared buffers.", f"{first}:S,{largest},128,64,32")]
    if not needs_p:
        options.append(
            ("Use one shared queue, and so one queue pair a peer.", f"S,{largest},256,128,32")
        )
    if setup.adapter.has_xrc and setup.is_before("2.0.4") and not needs_p:
        options.append(
            ("Use XRC: a queue pair for each node.", f"X,12288,256,128,32:X,{largest},256,128,32")
        )
    for text, queues in options:
        yield text, "openib", {RECEIVE_QUEUES: queues}
