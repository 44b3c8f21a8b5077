from __future__ import annotations

import argparse
import math
import os
import sys

from mpidoctor.capacity.models import MODELS
from mpidoctor.detect.evidence.directives import SLURM, SYNTAXES
from mpidoctor.errors import InputError
from mpidoctor.knowledge import values
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.record.allocation import Allocation
from mpidoctor.render.json_output import to_json
from mpidoctor.render.size import show_sizing
from mpidoctor.render.terminal import Screen
from mpidoctor.sizing.forecast import Forecast
from mpidoctor.sizing.runs import Run, read_run, require_comparable
from mpidoctor.sizing.sizing import Question, make_sizing

EXAMPLES = """examples:
  mpidoctor run --out small -- mpirun -n 4 ./app 100000   # and so on
  mpidoctor size small medium --work 1e5,4e5 --for-work 3.2e6
  mpidoctor size on-4 on-8 --for-ranks 16                 # the same work
  mpidoctor size a b c --work 1e5,4e5,4e5 --for-work 1e8 --node-memory 192G

Exit status: 0 a prediction, 1 it does not fit --node-memory, 2 unusable input.
"""
_MOST = 10**9
_LEAST_WORK, _MOST_WORK = 1e-30, 1e30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="RECORD", help="two or more watched runs of one program")
    add("--work", metavar="W1,W2,...", help="each record's cells, atoms or such (all the same)")
    add("--for-work", metavar="W", help="the work to predict for (the largest record's)")
    add("--for-ranks", type=int, metavar="N", help="the ranks to predict for (the same)")
    add(
        "--ranks-per-node", type=int, metavar="N", help="ranks on each; with --node-memory, at most"
    )
    add("--node-memory", metavar="SIZE", help="find the fewest nodes of this size")
    add("--transport", metavar="T", help=f"between nodes (the records'): {', '.join(MODELS)}")
    add("--peers", type=int, metavar="N", help="ranks that each talks to over the network (all)")
    add("--same-program", action="store_true", help="accept records whose programs' names differ")
    add("--scheduler", choices=list(SYNTAXES), help="whose lines to print (the records')")
    add("--json", action="store_true", help="print one JSON document")


def run(arguments: argparse.Namespace) -> int:
    question, works = _question(arguments), _works(arguments)
    knowledge = load_knowledge()
    runs = [read_run(path, work, knowledge) for path, work in zip(arguments.paths, works)]
    require_comparable(runs, arguments.same_program)
    forecast = Forecast(runs, arguments.transport, arguments.peers)
    sizing = make_sizing(forecast, question, has_work=arguments.work is not None)
    if arguments.json:
        print(to_json(sizing))
    else:
        screen = Screen(sys.stdout)
        show_sizing(screen, sizing, _allocation(runs, arguments.scheduler))
        screen.show()
    return 1 if sizing.fits is False else 0


def _allocation(runs: list[Run], scheduler: str | None) -> Allocation | None:
    """Return the one whose syntax the request gets; None for Slurm's."""
    recorded = (node.allocation for run in runs for node in run.memory.nodes)
    fitting = (each for each in recorded if each and scheduler in (None, each.scheduler))
    return next(fitting, Allocation(scheduler) if scheduler and scheduler != SLURM else None)


def _question(arguments: argparse.Namespace) -> Question:
    for name, least in ("for_ranks", 1), ("ranks_per_node", 1), ("peers", 0):
        number = getattr(arguments, name)
        if number is not None and not least <= number <= _MOST:
            raise InputError(f"--{name.replace('_', '-')} must be from {least} to {_MOST:,}")
    if arguments.transport not in (None, *MODELS):
        known = ", ".join(MODELS)
        raise InputError(f"unknown transport {arguments.transport!r}; the transports are {known}")
    if arguments.for_work is not None and arguments.work is None:
        raise InputError("--for-work needs --work, with the work of each record in the same unit")
    return Question(
        None if arguments.for_work is None else _work("--for-work", arguments.for_work),
        arguments.for_ranks,
        arguments.ranks_per_node,
        None if arguments.node_memory is None else _node_memory(arguments.node_memory),
    )


def _works(arguments: argparse.Namespace) -> list[float]:
    paths = arguments.paths
    if len(paths) < 2:
        raise InputError("size needs two or more records, which differ in their work or ranks")
    real = list(map(os.path.realpath, paths))
    if twice := next((path for path, each in zip(paths, real) if real.count(each) > 1), None):
        raise InputError(f"{twice} is named twice")
    if arguments.work is None:
        return [1.0] * len(paths)
    works = [_work("--work", text) for text in arguments.work.split(",")]
    if len(works) != len(paths):
        given = values.counted(len(works), "value")
        raise InputError(f"--work has {given} for {len(paths)} records; give one each, in order")
    return works


def _work(option: str, text: str) -> float:
    try:
        work = float(text)
    except ValueError:
        work = math.nan
    if not _LEAST_WORK <= work <= _MOST_WORK:
        raise InputError(f"{option} {text!r}: expected a positive number, such as 32000 or 2.5e6")
    return work


def _node_memory(text: str) -> int:
    amount = values.parse_amount(text)
    if amount is None or not 1 << 20 <= amount < math.inf or text.strip()[-1:].isdecimal():
        raise InputError(f"--node-memory {text!r}: expected a size with a unit, such as 192G")
    return int(amount)
