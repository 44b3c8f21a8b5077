"""Records of made-up jobs, whose memory follows a known rule."""

from mpidoctor.detect.evidence.job_memory import memory_of
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.probe.records.encoding import to_json
from mpidoctor.probe.records.watch import (
    End,
    Exit,
    Node,
    NodeState,
    Process,
    Sample,
    Start,
    Usage,
)
from mpidoctor.record import store
from mpidoctor.record.record import Ending
from mpidoctor.record.submission import Submission
from tests.check.nodes import node

MIB = 1 << 20
WELL = Ending(status=0, seconds=40)


def write_job(folder, sizes, nodes=1, *, ending=WELL, report=None, command=(), **ranks):
    """`sizes` has each rank's private bytes. A rank whose size is None is not watched."""
    (folder / "watch").mkdir(parents=True)
    manifest = store.new_manifest("run", Submission(command=list(command)))
    manifest.ending = ending
    store.save_manifest(folder, manifest)
    each = -(-len(sizes) // nodes)
    for place in range(nodes):
        own = {rank: size for rank, size in enumerate(sizes) if rank // each == place and size}
        rows = _rows(node(f"n{place}", **report or {}), own, ending, **ranks)
        lines = b"\n".join(to_json(row).strip() for row in rows)
        (folder / "watch" / f"n{place}-1.jsonl").write_bytes(lines + b"\n")
    return folder


def _rows(report, sizes, ending, program="solver", pinned=0, shared=0, is_growing=False):
    """All ranks map the same `shared` bytes."""

    def usage(rank, second):
        private = int(sizes[rank] * (second / 40 if is_growing else 1) + pinned) >> 10
        kib = {
            "anonymous_kib": private,
            "data_kib": private,
            "virtual_kib": 2 * private,
            "shared_kib": shared >> 10,
        }
        return Usage(100 + rank, private + (shared >> 10), pinned_kib=pinned >> 10, **kib)

    yield Start(report.name, 1e9, NodeState(), local_ranks=len(sizes))
    yield Node(report)
    yield from (Process(100 + rank, rank, program, is_mpi=True) for rank in sizes)
    for second in range(2, 42, 2):
        usages = [usage(rank, second) for rank in sizes]
        yield Sample(second, NodeState(), usages, shared_once_kib=shared >> 10)
    if ending:
        yield from (Exit(100 + rank, 40.1, NodeState(), code=ending.status) for rank in sizes)
        yield End(40.2)


def peaks_of(folder):
    """A real record's peaks, by the names that `size` predicts them under."""
    memory = memory_of(WatchedJob(store.load_record(folder), []))
    return {
        "peak_bytes_largest_rank": memory.largest_rank.peak_bytes,
        "peak_bytes_per_node": memory.fullest_node.peak_bytes,
    }
