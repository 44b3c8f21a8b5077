import gzip
import json
import os
import random
import threading

import pytest

import mpidoctor
from mpidoctor.knowledge.errnos import ERRNOS
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs import bulk, cores, inputs, literals, translations
from mpidoctor.logs.familiar import surroundings_in
from mpidoctor.logs.literals import steady_parts
from mpidoctor.logs.match import Matcher
from mpidoctor.logs.paste import pages
from mpidoctor.logs.sieve import keys_for, runs_in
from mpidoctor.record.nodesets import expand_nodes, fold_nodes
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


def amid_progress(line):
    return PROGRESS.encode() * 20_000 + line + PROGRESS.encode() * 20_000


@pytest.mark.parametrize(
    ("wording", "encoding"),
    [
        ("Zu viele offene Dateien", "utf-8"),
        ("Demasiados ficheros abiertos", "utf-16"),
        ("Слишком много открытых файлов", "utf-8"),
        ("打开的文件过多", "utf-8"),
        ("För många öppna filer", "latin-1"),
    ],
)
def test_a_translated_errno_counts_as_the_english_one(wording, encoding):
    line = f"mesh.h5: {wording}\n"
    assert causes(mpidoctor.explain_text(line.encode(encoding))) == ["open-files-limit"]
    if encoding == "utf-8":
        [finding] = mpidoctor.explain_text(amid_progress(line.encode())).findings
        assert (finding.cause, finding.evidence[0].line) == ("open-files-limit", 20_001)


def test_every_errno_has_translations():
    known = set(translations.wordings().values())
    assert [name for name, (_, texts) in ERRNOS.items() if texts[0] not in known] == []


def test_a_translation_may_be_wrapped_and_keeps_the_line_numbers():
    page = pages("a: Die Operation ist\nnicht erlaubt\nb: Getötet\nAbandon ship")[0]
    assert page.text == "a: Operation not permitted\nb: Killed\nAbandon ship\n"
    assert [page.line_number(page.text.index(word)) for word in ("b:", "Abandon")] == [3, 4]


@pytest.mark.parametrize("lines", [1, 30_000], ids=["small", "large"])
def test_a_host_after_an_escaped_newline_keeps_its_name(lines):
    error = "node01:rank1.app: Failed to modify UD QP to INIT on rxe0: Operation not permitted\n"
    document = json.dumps({"stderr": PROGRESS * lines + error + PROGRESS * lines})
    finding = mpidoctor.explain_text(document).findings[0]
    assert (finding.cause, finding.nodes) == ("privileged-qkey", "node01")


def test_a_structured_message_is_joined_with_its_error():
    fields = {"level": "error", "msg": "accept failed", "host": "n1", "errno": 24}
    assert pages(json.dumps(fields))[0].text == "accept failed: errno 24\n"


def test_the_end_of_a_large_log_is_studied_whole():
    split = "the solver stops here, since the mesh file gave it: Too\nmany open files\n"
    [finding] = mpidoctor.explain_text(PROGRESS * 50_000 + split + PROGRESS * 1000).findings
    assert (finding.cause, finding.evidence[0].line) == ("open-files-limit", 50_001)


def test_a_search_passes_over_a_literal_only_in_familiar_surroundings():
    pytest.importorskip("hyperscan")
    familiar = set(surroundings_in(b"step 12: failed searches 3", [b"fail"]))
    search = literals.LiteralSearch([b"fail"], familiar)
    assert not search.found_in(b"step 977: FAILED searches 0")
    for line in (b"step 12: failed to open", b"step 12: mmap failed searches 3", b"step 1: fail"):
        assert search.found_in(line) == {b"fail"}


def test_idle_lines_are_passed_over_and_no_number_of_cores_changes_the_verdict(monkeypatch):
    pytest.importorskip("hyperscan")
    idle = "".join(f"step {step}: mmap calls {step % 7}\n" for step in range(150_000))
    text = idle + "step 5: mmap failed: Cannot allocate memory\n" + idle
    read_lines, looked_at, diagnoses = bulk.BulkReader._read_lines, [], []

    def spy(self, block, *arguments, **options):
        looked_at.append(len(block))
        return read_lines(self, block, *arguments, **options)

    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(bulk.BulkReader, "_read_lines", spy)
    for count, start in ((1, refuse), (4, threading.Thread.start), (4, refuse)):
        monkeypatch.setattr(cores, "usable_cores", lambda count=count: count)
        monkeypatch.setattr(threading.Thread, "start", start)
        diagnoses.append(mpidoctor.explain_text(text))
    assert diagnoses[0] == diagnoses[1] == diagnoses[2]
    assert diagnoses[0].findings[0].evidence[0].line == 150_001
    assert sum(looked_at) < 3 * len(text) / 2


def test_many_names_with_several_numbers_are_folded_by_the_last():
    names = {f"ip-10-{i}-{j}" for i in range(50) for j in (1, 2, 3, i + 9)} | {"n01", "n02"}
    folded = fold_nodes(names)
    assert folded.startswith("n[01-02],ip-10-0-[1-3,9],")
    assert sorted(expand_nodes(folded)) == sorted(names)


def test_a_giant_line_of_errors_is_skimmed(either_search):
    line = "".join(f"[n1:{pid}] Read -1, expected 4096, errno = 1 " for pid in range(30_000))
    assert causes(mpidoctor.explain_text(line)) == ["cma-denied"]


def test_the_sieve_stops_every_literal_and_passes_what_is_usual():
    literals = steady_parts(Matcher(load_knowledge()).literals())
    keys = set(keys_for(literals, runs_in(PROGRESS.encode())))
    assert len(keys) < len(literals) / 3
    assert all(x in keys or any(x[i : i + 4] in keys for i in range(len(x))) for x in literals)
    assert not any(key in PROGRESS.lower().encode() for key in keys)


def test_an_error_behind_the_sieve_is_found(monkeypatch):
    monkeypatch.setattr("mpidoctor.logs.bulk.BLOCKS_BEFORE_A_SIEVE", 2)
    quiet = PROGRESS.encode() * ((12 << 20) // len(PROGRESS))
    diagnosis = mpidoctor.explain_text(quiet + b"accept failed: Too many open files\n" + quiet)
    assert causes(diagnosis) == ["open-files-limit"]
    assert diagnosis.findings[0].evidence[0].line == quiet.count(b"\n") + 1
