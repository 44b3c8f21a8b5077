import os

import pytest

from mpidoctor import explain
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.probe import frames
from mpidoctor.supervise.kept_output import KeptOutput
from mpidoctor.supervise.relay import Relay
from tests.support import LOGS, verdict

NOISE = b"step 1 is done, residual 0.001\n" * 2000


@pytest.fixture
def path(tmp_path):
    return tmp_path / "output.log"


@pytest.fixture
def output(path):
    return KeptOutput(path, LogReader(load_knowledge()))


def test_small_output_is_kept_whole_and_streams_do_not_mix(output, path):
    first, second = output.open_stream(), output.open_stream()
    first(b"one ")
    second(b"error\n")
    first(b"line\n\xff last")
    output.close()
    assert path.read_bytes() == b"error\none line\n\xff last\n"


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_a_message_amid_huge_output_gives_the_same_verdict(output, path, log):
    listen = output.open_stream()
    for block in [b"first\n", *[NOISE] * 40, log.read_bytes(), *[NOISE] * 40, b"last\n"]:
        listen(block)
    output.close()
    kept = path.read_bytes()
    assert kept.startswith(b"first\n")
    assert kept.endswith(b"last\n")
    assert len(kept) < 3 << 20
    assert verdict(explain(path)) == verdict(explain(log))


def test_output_without_newlines_is_bounded(output, path):
    listen = output.open_stream()
    for _ in range(200):
        listen(b"x" * 50_000)
    output.close()
    assert path.stat().st_size < 3 << 20


def test_a_full_disk_is_no_error():
    output = KeptOutput("/dev/full", LogReader(load_knowledge()))
    output.open_stream()(b"text\n")
    output.close()


@pytest.mark.parametrize("label", [b"", b" 3: ", b"[3] ", b"[1,3]<stderr>:"])
def test_a_frame_is_taken_out_wherever_a_read_cuts_it(label):
    [frame] = frames.encode({"watcher": "node01"})
    data = b"before\n" + label + frame + label + b"after @mpi"
    # Launchers write a label in one piece.
    for cut in range(data.index(frame), len(data)):
        taken = []
        relay = Relay(None, lambda _: None, taken.append)
        first, held = relay._without_frames(data[:cut])
        second, held = relay._without_frames(held + data[cut:])
        os.close(relay.job_end)
        os.close(relay._source)
        assert (first + second + held, taken) == (b"before\n" + label + b"after @mpi", [frame])
