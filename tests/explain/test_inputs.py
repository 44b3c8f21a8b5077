import gzip
import os
import random

import pytest

import mpidoctor
from mpidoctor.logs import inputs, literals
from tests.support import LOGS, ROOT, causes, note_ids, verdict

EXAMPLE = (ROOT / "examples" / "job.log").read_text()
PROGRESS = "step 120 residual 1.5e-3\n"


@pytest.fixture(params=["hyperscan", "standard-library"])
def either_search(request, monkeypatch):
    if request.param == "standard-library":
        monkeypatch.setattr(literals, "_compile", lambda *_, **__: None)


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_a_large_log_gives_the_verdict_and_line_of_the_small_one(log, either_search):
    text = log.read_text()
    # The failure straddles the boundary between two blocks.
    before = (inputs.BLOCK_BYTES * 2 - len(text) // 2) // len(PROGRESS)
    small = mpidoctor.explain_text(text)
    large = mpidoctor.explain_text(PROGRESS * before + text + PROGRESS * 50_000)
    assert verdict(large) == verdict(small)
    for found, expected in zip(large.findings, small.findings):
        assert found.evidence[0].line == expected.evidence[0].line + before


def test_a_flood_is_counted_exactly_and_a_rare_errno_in_it_is_seen(either_search):
    line = "[n{:03}:{}] Read -1, expected 4096, errno = {}\n"
    flood = [line.format(i % 300, i, 1) for i in range(90_000)]
    flood.insert(70_000, line.format(999, 5, 14))
    findings = {each.cause: each for each in mpidoctor.explain_text("".join(flood)).findings}
    assert (findings["cma-denied"].count, findings["cma-denied"].nodes) == (90_000, "n[000-299]")
    assert findings["bad-buffer"].evidence[0].line == 70_001


def test_an_error_after_a_huge_line_is_found():
    diagnosis = mpidoctor.explain_text("." * (inputs.MAX_LINE_BYTES * 2) + "\n" + EXAMPLE)
    assert causes(diagnosis)[0] == "privileged-qkey"
    assert diagnosis.findings[0].evidence[0].line == 2


def test_a_folder_is_read_whole_and_what_is_skipped_is_named(tmp_path):
    (tmp_path / "ranks").mkdir()
    (tmp_path / "ranks" / "1.err.gz").write_bytes(gzip.compress(EXAMPLE.encode()))
    (tmp_path / "core").write_bytes(b"\x7fELF" + bytes(100))
    os.mkfifo(tmp_path / "pipe")
    diagnosis = mpidoctor.explain(tmp_path)
    assert diagnosis.findings[0].evidence[0].source.endswith("ranks/1.err.gz")
    assert [note.id for note in diagnosis.notes if "core" in note.text] == ["input-skipped"]


def test_a_truncated_archive_is_judged_as_far_as_it_goes():
    rng = random.Random(1)
    packed = gzip.compress((EXAMPLE + "".join(f"{rng.random()}\n" for _ in range(9000))).encode())
    diagnosis = mpidoctor.explain_text(packed[: len(packed) // 2])
    assert causes(diagnosis)[0] == "privileged-qkey"
    assert "input-truncated" in note_ids(diagnosis)


def test_a_log_cut_off_in_a_line_gets_a_note():
    assert "input-truncated" in note_ids(mpidoctor.explain_text(EXAMPLE[:-20]))
    assert "input-truncated" not in note_ids(mpidoctor.explain_text(EXAMPLE))


def test_a_flood_on_one_line_is_counted():
    diagnosis = mpidoctor.explain_text("accept failed: Too many open files; " * 3000)
    assert (causes(diagnosis), diagnosis.findings[0].count) == (["open-files-limit"], 3000)
