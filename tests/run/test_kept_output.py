from functools import partial

import pytest

from mpidoctor import explain
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.probe import frames
from mpidoctor.supervise.frame_filter import FrameFilter
from mpidoctor.supervise.kept_output import KeptOutput
from tests.support import LOGS, verdict

NOISE = b"step 1 is done, residual 0.001\n" * 2000


@pytest.fixture
def path(tmp_path):
    return tmp_path / "output.log"


@pytest.fixture
def output(path):
    return KeptOutput(path, LogReader(load_knowledge()))


def stream(output, number=0):
    return partial(output.add, number, arrived=1.0)


def test_small_output_is_kept_whole_and_streams_do_not_mix(output, path):
    first, second = stream(output, 0), stream(output, 1)
    first(b"one ")
    second(b"error\n")
    first(b"line\n\xff last")
    output.close()
    assert path.read_bytes() == b"error\none line\n\xff last\n"


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_a_message_amid_huge_output_gives_the_same_verdict(output, path, log):
    listen = stream(output)
    for block in [b"first\n", *[NOISE] * 40, log.read_bytes(), *[NOISE] * 40, b"last\n"]:
        listen(block)
    output.close()
    kept = path.read_bytes()
    assert kept.startswith(b"first\n")
    assert kept.endswith(b"last\n")
    assert len(kept) < 3 << 20
    assert verdict(explain(path)) == verdict(explain(log))


def test_output_without_newlines_is_bounded(output, path):
    listen = stream(output)
    for _ in range(200):
        listen(b"x" * 50_000)
    output.close()
    assert path.stat().st_size < 3 << 20


def test_a_full_disk_is_no_error():
    output = KeptOutput("/dev/full", LogReader(load_knowledge()))
    stream(output)(b"text\n")
    output.close()


@pytest.mark.parametrize("label", [b"", b" 3: ", b"[3] ", b"[1,3]<stderr>:"])
def test_a_frame_is_taken_out_wherever_a_read_cuts_it(label):
    [frame] = frames.encode({"watcher": "node01"})
    data = b"before\n" + label + frame + label + b"after @mpi"
    # Launchers write a label in one piece.
    for cut in range(data.index(frame), len(data)):
        frame_filter = FrameFilter()
        first, early = frame_filter.split(data[:cut])
        second, late = frame_filter.split(data[cut:])
        assert first + second + frame_filter.release() == b"before\n" + label + b"after @mpi"
        assert early + late == [frame]
