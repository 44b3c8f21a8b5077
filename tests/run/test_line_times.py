"""Each line of output.log has the time at which it arrived, or is said to have none."""

import bisect
import os

import pytest

from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.supervise import kept_output
from tests.support import LOGS

START = 1_700_000_000


@pytest.fixture
def path(tmp_path):
    return tmp_path / "output.log"


@pytest.fixture
def output(path):
    return kept_output.KeptOutput(path, LogReader(load_knowledge()))


@pytest.fixture
def send(output):
    def send_at(seconds, text, stream=0):
        output.add(stream, text, START + seconds)

    return send_at


def closed(output):
    output.close()
    return output.line_times.pairs()


def timed_lines(output, path):
    """Each line of the file with its seconds since START, or None."""
    numbers, times = zip(*closed(output))
    assert list(numbers) == sorted(set(numbers))
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
        arrived = times[bisect.bisect(numbers, number) - 1]
        yield line, arrived - START if arrived else None


def test_a_pair_is_added_after_a_tenth_of_a_second(output, send):
    for seconds, text in [(0, b"a\nb\n"), (0.06, b"c\n"), (0.12345, b"d\n"), (0.2, b"e\n")]:
        send(seconds, text)
    assert closed(output) == [(1, START), (4, START + 0.123)]


def test_a_line_arrives_with_its_last_part(output, send):
    send(0, b"one ")
    send(1, b"error\n", stream=1)
    send(2, b"line\n")
    send(3, b"no newline")
    send(9, b"")
    assert closed(output) == [(1, START + 1), (2, START + 2), (3, START + 3)]


def test_an_unfinished_line_does_not_borrow_a_later_time(output, send):
    send(0, b"prompt: ")
    send(5, b"error\n", stream=1)
    assert closed(output) == [(1, START + 5), (2, 0.0)]


def test_a_very_long_line_has_one_pair(output, send):
    for seconds in range(3):
        send(seconds, b"x" * 100_000)
    send(3, b"\n")
    send(4, b"next\n")
    assert closed(output) == [(1, START + 3), (2, START + 4)]


def test_the_middle_of_a_long_job_is_unknown(output, send, path):
    for seconds in range(3000):
        send(seconds, b"line\n")
    times = [seconds for _, seconds in timed_lines(output, path)]
    assert times == [*range(200), *[None] * 2000, *range(2200, 3000)]
    assert len(output.line_times.pairs()) == 1001


@pytest.mark.parametrize(("blocks", "is_cut"), [(25, False), (80, True)])
def test_the_kept_tail_has_its_own_times_and_excerpts_have_none(output, send, path, blocks, is_cut):
    for seconds in range(blocks):
        send(seconds, b"step %04d is done, residual 0.001\n" % seconds * 2000)
        if seconds == 40:
            send(seconds, LOGS[0].read_bytes())
        output.read_queued()
    lines = list(timed_lines(output, path))
    known = [(line, seconds) for line, seconds in lines if seconds is not None]
    assert all(int(line.split()[1]) == seconds for line, seconds in known)
    assert (lines[0][1], lines[-1][1]) == (0, blocks - 1)
    ours = [number for number, (line, _) in enumerate(lines) if line.startswith(b"[mpidoctor")]
    unknown = [number for number, (_, seconds) in enumerate(lines) if seconds is None]
    assert (len(ours) > 1) == is_cut
    assert unknown == (list(range(ours[0], ours[-1] + 1)) if is_cut else [])


def test_a_batch_jobs_file_has_no_times(output, send, tmp_path):
    send(0, b"Submitted batch job 7\n")
    (tmp_path / "slurm-7.out").write_bytes(b"a\n" * 100_000 + b"end")
    output.add_file(tmp_path / "slurm-7.out")
    assert closed(output) == [(1, START), (2, 0.0)]


def test_lines_that_a_full_disk_lost_are_not_counted(output, send, path, monkeypatch):
    write = os.write
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda file, text: write(file, text[:2]))
        send(0, b"a\nlost\n")
    send(1, b"b\n")
    assert list(timed_lines(output, path)) == [(b"a", 0), (b"b", 1)]
