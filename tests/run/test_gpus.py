"""gpu-out-of-memory on made-up rows, of nodes that the stand-in library does not make."""

import pytest

from mpidoctor import explain
from mpidoctor.probe.records.encoding import to_json
from mpidoctor.probe.records.gpus import MPS_SERVER, OTHER_USER, SAME_USER, UNKNOWN, Gpu, GpuProcess
from mpidoctor.probe.records.watch import End, Exit, Gpus, NodeState, Process, Start
from mpidoctor.record import layout, store
from mpidoctor.record.record import Ending
from mpidoctor.record.submission import Submission
from tests.facilities.gpus import GIB
from tests.report.writing import report, text_of
from tests.support import note_ids, verdict

CAUSE = "gpu-out-of-memory"
BARE = "GPUassert: out of memory field.cu 88\n"
TORCH = """\
Traceback (most recent call last):
  File "/work/train.py", line 31, in <module>
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {} GiB. GPU 0 has a total capacity \
of 40.00 GiB of which 1.00 GiB is free.
"""


def rank(number, gib, visible="0123"):
    return GpuProcess(SAME_USER, gib and int(gib * GIB), 100 + number, "app", list(visible))


def other(kind, gib):
    return GpuProcess(kind, int(gib * GIB))


def gpus(*held, seconds=59.9):
    """Four of 40 GiB."""
    lists = [*held, *[[]] * (4 - len(held))]
    frees = [40 * GIB - sum(x.used_bytes or 20 * GIB for x in each) for each in lists]
    pairs = enumerate(zip(frees, lists))
    return Gpus(seconds, [Gpu(str(n), "A100", 40 * GIB, *pair, True) for n, pair in pairs])


def write(folder, output, *rows, code=1, told=60.0, first=None, node="n1"):
    """Four ranks, of which rank 1 ends first, after a minute."""
    submission = Submission(command=["mpirun", "-n", "4", "./app"], launcher="openmpi")
    manifest = store.new_manifest("run", submission)
    manifest.ending = Ending(status=code, seconds=61, line_times=[(1, 1000 + told)])
    state = NodeState(oom_kills=0)
    rest = {"signal": 15} if code else {"code": 0}
    rows = [
        Start(node, 1000.0, state),
        *(Process(100 + n, n, "app", is_mpi=True) for n in range(4)),
        *rows,
        first or Exit(101, 60.0, state, code=code),
        *(Exit(pid, 61.0, first.node if first else state, **rest) for pid in (100, 102, 103)),
        End(61.0),
    ]
    (folder / "watch").mkdir(parents=True)
    store.save_manifest(folder, manifest)
    (folder / layout.OUTPUT).write_text(output)
    (folder / "watch" / "1.jsonl").write_bytes(b"".join(to_json(row) + b"\n" for row in rows))
    return folder


@pytest.fixture
def judged(tmp_path):
    return lambda *parts, **job: explain(write(tmp_path / "record", *parts, **job))


def confidence(diagnosis):
    return next((each.confidence for each in diagnosis.findings if each.cause == CAUSE), None)


CROWD = [rank(n, 9.9) for n in range(4)]
STRAYS = gpus(
    [rank(1, 38.4), *(rank(n, 0.5) for n in (0, 2, 3))], *([rank(n, 30)] for n in (0, 2, 3))
)
CONFIRMED = {
    "crowd": (BARE, gpus(CROWD), "while GPUs 1, 2, 3 stood idle", "Show each rank one of its 4"),
    "strays": (TORCH.format(1), STRAYS, "bare contexts of ranks 0,2-3 (1.5", "Make ranks 0,2-3"),
    "no context": (BARE, gpus([rank(0, 20), rank(2, 19.8)]), "not seen on any", "Show each rank"),
    "alone": (BARE, gpus([], [rank(1, 39.6), other(OTHER_USER, 0.1)]), "No other", "Make each"),
    "too small": (TORCH.format(35), gpus(CROWD), "would not fit even", "Make each rank's share"),
    "taken": (TORCH.format(9), gpus([rank(1, 2), other(OTHER_USER, 30)]), "users", "Ask the"),
    "one shown": (BARE, gpus([rank(n, 9.9, "0") for n in range(4)]), "no other GPU", "If the idle"),
    "no idle": (BARE, gpus(CROWD, *[[other(OTHER_USER, 1)]] * 3), "ranks 0-3 (39.6", "Give each"),
    "container": (BARE, gpus([other(UNKNOWN, 39.9)]), "not be identified", "Give each"),
    "old MPS": (BARE, gpus([other(MPS_SERVER, 39.9)]), "the MPS server (39.9", "Give each"),
    "no sizes": (BARE, gpus([rank(0, None), rank(1, None)]), "held by ranks 0-1. 2", "Show each"),
}  # fmt: skip


@pytest.mark.parametrize(("output", "row", "words", "cure"), CONFIRMED.values(), ids=CONFIRMED)
def test_a_full_gpu_confirms(judged, output, row, words, cure):
    diagnosis = judged(output, row)
    finding = diagnosis.findings[0]
    assert (finding.cause, finding.confidence, finding.ranks) == (CAUSE, "confirmed", "1")
    assert words in finding.summary
    assert finding.remedies[0].text.startswith(cure)
    assert ("stood idle" in finding.summary) == cure.startswith(("Show", "If"))


def test_a_program_may_free_its_memory_before_it_ends(judged):
    assert confidence(judged(BARE, gpus(CROWD, seconds=57), gpus(), told=57.1)) == "confirmed"


UNCONFIRMED = {
    "no library": [Gpus(1.0, problem="libnvidia-ml.so.1 is absent or does not load")],
    "no rows": [],
    "room": [gpus([rank(1, 20)])],
    "another rank's GPU is full": [gpus([rank(0, 39.9)], [rank(1, 5)])],
    "only a stray context is on the full one": [gpus([rank(0, 39.4), rank(1, 0.5)], [rank(1, 5)])],
    "it is unseen, and one of four is another job's": [gpus([], [other(OTHER_USER, 39.9)])],
    "full long before": [gpus(CROWD, seconds=20), gpus([rank(1, 5)])],
    "the reader hung long before": [gpus(CROWD, seconds=20)],
}  # fmt: skip


@pytest.mark.parametrize("output", [BARE, TORCH.format(2)], ids=["bare", "torch"])
@pytest.mark.parametrize("rows", UNCONFIRMED.values(), ids=UNCONFIRMED)
def test_without_proof_the_message_keeps_its_weight(judged, output, rows):
    assert confidence(judged(output, *rows)) == "likely"


FULL = gpus(*([rank(n, 39.9)] for n in range(4)))


@pytest.mark.parametrize("output", ["", "failed to allocate 39G: CUDA_ERROR_OUT_OF_MEMORY\n"])
def test_a_healthy_job_may_reserve_everything(judged, output):
    diagnosis = judged(output, FULL, code=0, told=2)
    assert not diagnosis.findings
    assert "gpu-peak" in note_ids(diagnosis) and "gpu-shared" not in note_ids(diagnosis)


@pytest.mark.parametrize("server", [[], [other(MPS_SERVER, 0.1)]], ids=["plain", "MPS"])
def test_a_healthy_job_may_share_a_gpu(judged, server):
    diagnosis = judged("", gpus(CROWD + server), code=0)
    assert (diagnosis.findings, "gpu-shared" in note_ids(diagnosis)) == ([], not server)


@pytest.mark.parametrize(
    "output",
    [
        "terminate called after throwing an instance of 'std::bad_alloc'\n",
        "cudaHostAlloc(&p, n, 0) failed: cudaErrorMemoryAllocation: out of memory\n",
        "ValueError: bad shape\n",
    ],
)
def test_another_failure_is_not_blamed_on_a_reserved_gpu(judged, output):
    assert confidence(judged(output, FULL)) in (None, "possible")


def test_a_kill_for_the_nodes_memory_after_a_refusal_that_was_got_over(judged):
    killed = Exit(101, 60.0, NodeState(oom_kills=1), signal=9)
    diagnosis = judged(BARE, FULL, first=killed, told=2)
    assert diagnosis.findings[0].cause == "out-of-memory"
    assert confidence(diagnosis) in (None, "possible")


def test_a_later_failure_after_a_refusal_that_was_got_over(judged):
    assert confidence(judged(BARE, gpus(CROWD, seconds=2), FULL, told=2)) != "confirmed"


def test_a_time_limit_long_after_a_refusal_that_was_got_over(judged):
    limit = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00 DUE TO TIME LIMIT ***"
    killed = Exit(101, 60.0, NodeState(), signal=15)
    assert confidence(judged(BARE + limit, FULL, first=killed, told=2)) != "confirmed"


def test_a_report_hides_names_and_its_bundle_gives_the_same_verdict(tmp_path):
    leftover = GpuProcess(SAME_USER, 30 * GIB, 7, "quokka-solver")
    row = gpus([rank(1, 9.9), leftover])
    record = write(tmp_path / "record", BARE, row, node="wombat17")
    outputs = report(tmp_path, record, "--hide", "quokka")
    for text in map(text_of, outputs.values()):
        assert "A100" in text and "wombat" not in text and "quokka" not in text
    assert verdict(explain(outputs["bundle"]))[0] == [(CAUSE, "confirmed")]
