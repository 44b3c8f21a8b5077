"""Records of jobs that hold memory, made up sample by sample. Sizes are in MiB."""

from mpidoctor.probe.records.encoding import to_json
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.watch import End, Exit, Node, NodeState, Process, Sample, Start, Usage
from mpidoctor.record.record import Ending, Manifest, Record
from mpidoctor.record.store import save_manifest
from mpidoctor.record.submission import Submission
from mpidoctor.record.watch import Watch

MIB = 1 << 20
STARTED = 1_800_000_000.0
CODE, NODES_SHARED = 30, 500
KILLS_BY_SUM = {
    "JobAcctGatherType": "jobacct_gather/linux",
    "JobAcctGatherParams": "OverMemoryKill",
}


def holds(private, shared=0, mark=None, pinned=0):
    """One rank at one sample. `mark` is its high-water mark, without its code."""
    return {"private": private, "shared": shared, "mark": mark, "pinned": pinned}


def sample(*ranks, shared=0, cgroup=None, **readings):
    """`shared` is what the node has gained since the start."""
    ranks = [each if isinstance(each, dict) else holds(each) for each in ranks]
    state = NodeState(
        available_kib=60_000 << 10,
        shared_kib=NODES_SHARED + shared << 10,
        cgroup_memory=cgroup,
        oom_kills=0,
    )
    return ranks, state, readings


def node(*samples, name="n1", first_rank=0, slurm=None, has_marks=True, signal=None, start=None):
    """A sample a second. The ranks end as the last one shows them, which is then their exit's."""
    watch, marks = Watch(), {}
    variables = {f"SLURM_{key}": str(value) for key, value in (slurm or {}).items()}
    variables |= {} if slurm is None else {"SLURM_JOB_ID": "7"}
    watch.add(Start(name, STARTED, start or sample()[1]))
    watch.add(Node(NodeReport(name, memory={"MemTotal": 64_000 * MIB}, environment=variables)))
    for seconds, (ranks, state, readings) in enumerate(samples, 1):
        usages = []
        for number, rank in enumerate(ranks, first_rank):
            pid, own = 1000 + number, rank["private"] + rank["shared"]
            marks[pid] = max(marks.get(pid, 0), (rank["mark"] or own) + CODE << 10)
            watch.add(Process(pid, number, "app", is_mpi=True))
            sizes = (
                own + CODE,
                rank["private"],
                rank["shared"],
                own + 900,
                own + 9,
                rank["pinned"],
            )
            mark = marks[pid] if has_marks else None
            usages.append(Usage(pid, *(size << 10 for size in sizes), peak_resident_kib=mark))
        if seconds < len(samples):
            watch.add(Sample(seconds, state, usages, **readings))
    for usage in usages:
        ending = {"signal": signal} if signal else {"code": 0}
        mark = marks[usage.pid]
        watch.add(Exit(usage.pid, seconds, state, usage=usage, peak_resident_kib=mark, **ending))
    watch.add(End(seconds))
    return watch


def record(*watches, status=0, settings=None, **ending):
    submission = Submission(command=["mpirun", "app"], slurm=settings or {})
    manifest = Manifest(verb="run", mpidoctor="1", started="", submission=submission)
    manifest.ending = Ending(status=status, seconds=9.0, **ending)
    return Record(manifest=manifest, watches=list(watches))


def save(job, folder):
    (folder / "watch").mkdir(parents=True)
    save_manifest(folder, job.manifest)
    for watch in job.watches:
        rows = [watch.start, Node(watch.report), *watch.processes.values(), *watch.samples]
        rows += [*watch.exits.values(), End(0)]
        (folder / f"watch/{watch.name}-1.jsonl").write_bytes(
            b"".join(to_json(x) + b"\n" for x in rows)
        )
