from __future__ import annotations

import argparse
import sys

from mpidoctor.capacity.limits import KINDS, Known
from mpidoctor.capacity.measured import measured_adapter, measured_limits
from mpidoctor.capacity.models import MODELS
from mpidoctor.capacity.openib import RECEIVE_QUEUES
from mpidoctor.capacity.plan import make_plan
from mpidoctor.capacity.setup import Setup
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.diagnose.arithmetic import transport_in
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
  mpidoctor plan --from nodes --nodes 512 --ranks-per-node 64  # a saved check

Exit status: 0 no known limit is exceeded, 1 one is, 2 impossible input.
"""
_MOST = 10**9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--transport", metavar="T", help=", ".join(MODELS))
    add("--nodes", type=int, required=True, metavar="N", help="the job's nodes")
    add("--ranks-per-node", type=int, required=True, metavar="N", help="ranks on each")
    add("--peers", type=int, metavar="N", help="ranks that each talks to over the network (all)")
    add("--no-shared-memory", action="store_true", help="a node's own ranks use the network too")
    add("--adapter", metavar="A", help="mlx5 (the default), mlx4, qib or rxe")
    add("--version", metavar="V", help="of Open MPI, UCX, libfabric or MVAPICH2, for its defaults")
    add("--receive-queues", metavar="SPEC", help="the value of btl_openib_receive_queues")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="another of its settings")
    add("--from", dest="source", metavar="DIR", help="take what is not given from a check or run")
    for name, kind in KINDS.items():
        add(f"--{name}", metavar="SIZE" if kind.is_size else "N", help=f"the limit on {kind.words}")
    add("--json", action="store_true", help="print one JSON document")


def run(arguments: argparse.Namespace) -> int:
    knowledge = load_knowledge()
    for name, least in ("nodes", 1), ("ranks_per_node", 1), ("peers", 0):
        number = getattr(arguments, name)
        if number is not None and not least <= number <= _MOST:
            raise InputError(f"--{name.replace('_', '-')} must be from {least} to {_MOST:,}")
    case = gather_case([arguments.source] if arguments.source else [], knowledge)
    nodes = case.reports
    if arguments.source and not nodes:
        raise InputError(f"{arguments.source} is not a record of check or run with a node in it")
    parsed = ParsedCase(case, knowledge)
    situation, assumptions = parsed.situation, []
    transport = arguments.transport
    if transport is None:
        transport = transport_in(situation, arguments.nodes * arguments.ranks_per_node)
        assumptions.append(f"The job will use {transport}, going by its libraries and settings.")
    if transport not in MODELS:
        problem = f"unknown transport {transport!r}" if transport else "give --transport"
        raise InputError(f"{problem}; the transports are {', '.join(MODELS)}")
    adapter = arguments.adapter or measured_adapter(nodes, knowledge)
    if adapter is None:
        adapter = "mlx5"
        assumptions.append("The adapter is an mlx5 (see --adapter).")
    if adapter not in knowledge.adapters:
        known = ", ".join(knowledge.adapters)
        raise InputError(f"unknown adapter {adapter!r}; the adapters are {known}")
    setup = Setup(
        transport,
        arguments.nodes,
        arguments.ranks_per_node,
        knowledge.adapters[adapter],
        not arguments.no_shared_memory,
        arguments.peers,
        _version(arguments.version) or situation.facts.get(MODELS[transport].library),
        {**situation.settings, **_settings(arguments, transport)},
    )
    setup = setup._replace(program=program_in(parsed, setup))
    limits = {**measured_limits(nodes), **_stated_limits(arguments)}
    plan = make_plan(setup, limits, assumptions + assumptions_about(setup.program))
    if arguments.json:
        print(to_json(plan))
    else:
        screen = Screen(sys.stdout)
        show_plan(screen, plan)
        screen.show()
    return 1 if plan.exceeded else 0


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
            limits[name] = Known(amount, "given")
    return limits
