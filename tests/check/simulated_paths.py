"""The results of a path test among any number of nodes, without any node."""

from dataclasses import replace

from mpidoctor.diagnose.judge import judge
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.records.paths import DIAL, OK, Dial, Interface, NodePaths, TcpChoice
from mpidoctor.record import store
from mpidoctor.record.case import Case
from mpidoctor.record.record import Record
from mpidoctor.record.submission import Submission
from mpidoctor.supervise.paths import peers_of

DROPPED = {"outcome": "timeout", "is_neighbour": True, "bytes_per_second": None}
CHOICE = TcpChoice("openmpi", ["eth0"])


def simulated(count, change=lambda tester, peer: {}, choice=CHOICE):
    """`change` gives the fields in which one dial differs from a healthy one."""
    names = [f"n{number:04}" for number in range(count)]
    addresses = {name: f"10.0.{i // 250}.{i % 250 + 1}" for i, name in enumerate(names)}
    nodes = []
    for name, peers in peers_of(names).items():
        healthy = [Dial(x, "eth0", addresses[x], 40000, False, OK, None, 20, 10**9) for x in peers]
        dials = [replace(dial, **change(name, dial.peer)) for dial in healthy]
        interfaces = [Interface("eth0", addresses[name], 16, 1500)]
        nodes.append(NodePaths(name, DIAL, name, None, 0, interfaces, 40000, dials, choice=choice))
    return nodes


def judged(paths):
    record = Record(manifest=store.new_manifest("check", Submission()), paths=paths)
    return judge(Case(records=[record]), load_knowledge())
