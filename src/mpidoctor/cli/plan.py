from __future__ import annotations

import argparse
import sys

from mpidoctor.capacity.choice import setup_in
from mpidoctor.capacity.limits import GIVEN, KINDS, Known
from mpidoctor.capacity.measured import Hardware, measured_hardware, measured_limits
from mpidoctor.capacity.models import MODELS, can_carry
from mpidoctor.capacity.openib import RECEIVE_QUEUES
from mpidoctor.capacity.plan import make_plan
from mpidoctor.capacity.setup import Setup
from mpidoctor.detect.evidence.modelled import modelled_transport, recorded_nodes
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.errors import InputError
from mpidoctor.gather import gather_case
from mpidoctor.knowledge import values
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.commands import read_settings
from mpidoctor.render.json_output import to_json
from mpidoctor.render.plan import show_plan
from mpidoctor.render.terminal import Screen
from mpidoctor.sizing.program import assumptions_about, program_in

EXAMPLES = """examples:
  mpidoctor plan --transport openib --nodes 4 --ranks-per-node 48 --adapter qib
  mpidoctor plan --transport ofi-rxm --nodes 64 --ranks-per-node 64 --peers 26
  mpidoctor plan --adapter cxi --adapters 4 --nodes 1024 --ranks-per-node 128
  mpidoctor plan --from nodes --nodes 512 --ranks-per-node 64  # a saved check

Exit status: 0 no known limit is exceeded, 1 one is, 2 impossible input.
"""
_MOST = 10**9
_LEAST = {"nodes": 1, "ranks_per_node": 1, "peers": 0, "adapters": 1, "bond_ports": 1}
_PAGE_SIZES = [1 << bits for bits in range(12, 19)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--transport", metavar="T", help=", ".join(MODELS))
    add("--nodes", type=int, required=True, metavar="N", help="the job's nodes")
    add("--ranks-per-node", type=int, required=True, metavar="N", help="ranks on each")
    add("--peers", type=int, metavar="N", help="ranks that each talks to over the network (all)")
    add("--no-shared-memory", action="store_true", help="a node's own ranks use the network too")
    add("--adapter", metavar="A", help="mlx5 (the default), mlx4, qib, rxe, cxi, efa or hfi1")
    add("--adapters", type=int, metavar="N", help="Slingshot, EFA or Omni-Path adapters a node (1)")
    add("--bond-ports", type=int, metavar="N", help="the ports of a RoCE bond (1)")
    add("--page-size", metavar="SIZE", help="of the nodes (4K)")
    add("--version", metavar="V", help="of Open MPI, UCX, libfabric or MVAPICH2, for its defaults")
    add("--receive-queues", metavar="SPEC", help="the value of btl_openib_receive_queues")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="another of its settings")
    add("--from", dest="source", metavar="DIR", help="take what is not given from a check or run")
    for name, kind in KINDS.items():
        add(f"--{name}", metavar="SIZE" if kind.is_size else "N", help=f"the limit on {kind.words}")
    add("--json", action="store_true", help="print one JSON document")


def run(arguments: argparse.Namespace) -> int:
    knowledge = load_knowledge()
    for name, least in _LEAST.items():
        number = getattr(arguments, name)
        if number is not None and not least <= number <= _MOST:
            raise InputError(f"--{name.replace('_', '-')} must be from {least} to {_MOST:,}")
    case = gather_case([arguments.source] if arguments.source else [], knowledge)
    if arguments.source and not case.reports:
        raise InputError(f"{arguments.source} is not a record of check or run with a node in it")
    parsed = ParsedCase(case, knowledge)
    assumptions: list[str] = []
    setup = _setup(arguments, parsed, assumptions)
    setup = setup._replace(program=program_in(parsed, setup))
    limits = {**measured_limits(recorded_nodes(parsed), setup.adapter), **_stated_limits(arguments)}
    plan = make_plan(setup, limits, assumptions + assumptions_about(setup.program))
    if arguments.json:
        print(to_json(plan))
    else:
        screen = Screen(sys.stdout)
        show_plan(screen, plan)
        screen.show()
    return 1 if plan.exceeded else 0


def _setup(arguments: argparse.Namespace, parsed: ParsedCase, assumptions: list[str]) -> Setup:
    """The job as the options give it, and as the record does where they are silent."""
    knowledge, transport = parsed.knowledge, arguments.transport
    hardware = measured_hardware(recorded_nodes(parsed), knowledge)
    if arguments.adapter not in (None, *knowledge.adapters):
        known = ", ".join(knowledge.adapters)
        raise InputError(f"unknown adapter {arguments.adapter!r}; the adapters are {known}")
    if arguments.adapter not in (None, hardware.adapter):
        hardware = Hardware(arguments.adapter, page_bytes=hardware.page_bytes)
    if transport is None:
        ranks = arguments.nodes * arguments.ranks_per_node
        own = knowledge.adapters[arguments.adapter].transports if arguments.adapter else []
        transport = modelled_transport(parsed, ranks, hardware.adapter)
        transport = own[0] if own and transport not in own else transport
        assumptions.append(f"The job will use {transport}, going by its libraries and settings.")
    if transport not in MODELS:
        problem = f"unknown transport {transport!r}" if transport else "give --transport"
        raise InputError(f"{problem}; the transports are {', '.join(MODELS)}")
    setup = setup_in(
        parsed.situation, hardware, transport, arguments.nodes, arguments.ranks_per_node
    )
    if arguments.adapter not in (None, setup.adapter.id):
        carried = ", ".join(
            each for each in MODELS if can_carry(knowledge.adapters[arguments.adapter], each)
        )
        raise InputError(
            f"{transport} does not run on {arguments.adapter}, which carries {carried}"
        )
    if setup.adapter.id != hardware.adapter and (hardware.adapter or not MODELS[transport].adapter):
        assumptions.append(f"The adapter is of the kind {setup.adapter.id} (see --adapter).")
    if (arguments.adapters or 1) > 1 and not MODELS[transport].adapter:
        raise InputError(f"--adapters: {transport} does not keep each rank to one adapter")
    if (arguments.bond_ports or 1) > 1 and MODELS[transport].adapter:
        raise InputError(f"--bond-ports: {transport} does not run over RoCE")
    return setup._replace(
        shared_memory=not arguments.no_shared_memory,
        peers=arguments.peers,
        version=_version(arguments.version) or setup.version,
        settings={**setup.settings, **_settings(arguments, transport)},
        page_bytes=_page_bytes(arguments.page_size) or setup.page_bytes,
        adapters=arguments.adapters or setup.adapters,
        bond_ports=arguments.bond_ports or setup.bond_ports,
    )


def _page_bytes(text: str | None) -> int | None:
    if text is None:
        return None
    size = values.parse_amount(text)
    if size not in _PAGE_SIZES:
        raise InputError(f"--page-size {text!r}: expected a power of two from 4K to 256K")
    return int(size)


def _version(text: str | None) -> str | None:
    version = text and values.normalise("version", text)
    if text is not None and not version:
        raise InputError(f"--version {text!r} is not a version such as 4.1")
    return version


def _settings(arguments: argparse.Namespace, transport: str) -> dict[str, str]:
    settings = {}
    for text in arguments.set:
        found = read_settings(f"OMPI_MCA_{text}" if text.startswith("btl_") else text)
        if not found:
            raise InputError(
                f"--set {text!r}: expected a library's setting, such as UCX_IB_SEG_SIZE=4K"
            )
        settings.update(found)
    if arguments.receive_queues is not None:
        if transport != "openib":
            raise InputError("--receive-queues belongs to --transport openib")
        settings[RECEIVE_QUEUES] = arguments.receive_queues
    return settings


def _stated_limits(arguments: argparse.Namespace) -> dict[str, Known]:
    limits = {}
    for name, kind in KINDS.items():
        if (text := getattr(arguments, name.replace("-", "_"))) is not None:
            amount = values.parse_amount(text)
            if amount is None or (kind.is_size and text.isdecimal() and amount):
                example = "a size with a unit, such as 64K or 192G," if kind.is_size else "a number"
                raise InputError(f"--{name} {text!r}: expected {example} or unlimited")
            limits[name] = Known(amount, GIVEN)
    return limits
