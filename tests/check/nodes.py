"""Reports of made-up nodes, for what the lab cannot produce."""

from dataclasses import replace

from mpidoctor.detect.detectors import DETECTORS
from mpidoctor.detect.evidence.route.of_case import checked_nodes
from mpidoctor.detect.nodes import OnEachNode, OnEachRoute
from mpidoctor.diagnose.judge import judge
from mpidoctor.diagnose.sentences import write
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.records.node import UNLIMITED, Limit, NodeReport, Space
from mpidoctor.record import store
from mpidoctor.record.case import Case
from mpidoctor.record.record import Record
from mpidoctor.record.submission import Submission

GIB = 1 << 30
NO_LIMIT = Limit(UNLIMITED, UNLIMITED)
HEALTHY = NodeReport(
    name="n1",
    host="n1",
    kernel="5.14.0",
    local_ranks=40,
    limits={
        **dict.fromkeys(["memlock", "address_space", "data_size", "processes"], NO_LIMIT),
        "open_files": Limit(4096, 4096),
    },
    sysctl={"vm.max_map_count": 65530, "vm.overcommit_memory": 0},
    memory={
        "MemTotal": 192 * GIB,
        "MemAvailable": 180 * GIB,
        "CommitLimit": 96 * GIB,
        "Committed_AS": 4 * GIB,
    },
    cma_trial="ok",
    shared_memory=Space("/dev/shm", 96 * GIB, 96 * GIB),
)


def node(name="n1", **changes):
    for table in ("limits", "sysctl", "memory"):
        changes[table] = {**getattr(HEALTHY, table), **changes.get(table, {})}
    return replace(HEALTHY, name=name, host=name, **changes)


def record_of(nodes, **submission):
    return Record(manifest=store.new_manifest("check", Submission(**submission)), nodes=nodes)


def judged(nodes, **submission):
    return judge(Case(records=[record_of(nodes, **submission)]), load_knowledge())


def signals_of(package, report, submission=None):
    """What the checks of one package or module of `detect` say of one node."""
    manifest = store.new_manifest("check", submission or Submission())
    (routed,) = checked_nodes(Record(manifest=manifest, nodes=[report]), was_on_rdma=False)
    runs = [each.run for each in DETECTORS if isinstance(each.run, (OnEachNode, OnEachRoute))]
    return [
        signal
        for run in runs
        if run.check.__module__.removeprefix("mpidoctor.detect.").startswith(package)
        for signal in run.signals_on(routed)
    ]


def graded(signal):
    return signal.grade.value, signal.note_id or signal.cause


def text_of(signal):
    return write(signal.phrase, load_knowledge())
