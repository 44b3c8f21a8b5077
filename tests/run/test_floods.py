"""A known error is found in any flood, for a bounded amount of study."""

import gzip
import json
import random

import pytest

from mpidoctor import explain, explain_text
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs import literals
from mpidoctor.logs.binary import without_binary
from mpidoctor.logs.listener import Listener
from mpidoctor.logs.reader import LogReader
from mpidoctor.record import layout
from mpidoctor.supervise.kept_output import KeptOutput
from tests.run.floods import FLOODS, distinct_errors
from tests.support import LOGS, ROOT, causes, mpidoctor, note_ids, verdict

MIB = 1 << 20
ERROR = (ROOT / "tests" / "logs" / "memlock-limit.ucx.log").read_bytes()


def keep(path, data, is_hurried):
    output = KeptOutput(path, LogReader(load_knowledge()))
    output.is_hurried = is_hurried
    for start in range(0, len(data), 1 << 16):
        output.add(0, data[start : start + (1 << 16)], 1.0)
    output.close()
    return path


@pytest.mark.parametrize("is_hurried", [False, True], ids=["calm", "hurried"])
@pytest.mark.parametrize("kind", FLOODS)
def test_an_error_amid_a_flood_reaches_the_record(tmp_path, kind, is_hurried):
    flood = FLOODS[kind](3 * MIB)
    path = keep(tmp_path / "output.log", flood + ERROR + flood, is_hurried)
    assert "memlock-limit" in causes(explain(path))
    assert path.stat().st_size < 4 * MIB


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_skimming_quiet_output_gives_the_same_verdict(tmp_path, log):
    noise = b"step 1 is done, residual 0.001\n" * 80_000
    path = keep(tmp_path / "output.log", noise + log.read_bytes() + noise, is_hurried=True)
    assert verdict(explain(path)) == verdict(explain(log))


@pytest.mark.parametrize("has_hyperscan", [True, False])
def test_another_errno_in_the_floods_own_words_is_found_at_its_line(monkeypatch, has_hyperscan):
    if not has_hyperscan:
        monkeypatch.setattr(literals, "_compile", lambda *_, **__: None)
    flood = distinct_errors(MIB + MIB // 2)
    diagnosis = explain_text(flood + b"open /data/a/b.h5 failed: Too many open files\n" + flood)
    [finding] = [each for each in diagnosis.findings if each.cause == "open-files-limit"]
    assert finding.evidence[0].line == flood.count(b"\n") + 1
    assert "input-skimmed" in note_ids(diagnosis)


@pytest.mark.parametrize("separator", ["\n", " ", "\r", "\n" + "step is done\n" * 100])
def test_little_of_a_flood_is_studied(separator):
    studied = []
    listener = Listener()
    listener.on_passage = lambda _name, text, *_: studied.append(len(text))
    reader = LogReader(load_knowledge(), listener)
    flood = distinct_errors(6 * MIB * 60 // (59 + len(separator)), separator)
    for start in range(0, len(flood), MIB):
        reader.read_more("flood", flood[start : start + MIB])
    assert 0 < sum(studied) < MIB // 2


def test_a_gap_joins_no_lines_and_is_told(tmp_path):
    output = KeptOutput(tmp_path / "output.log", LogReader(load_knowledge()))
    output.add(0, b"one\ntw", 1.0)
    output.leave_out(0, 1234)
    output.add(0, b"ne\nten\n", 2.0)
    output.close()
    kept = (tmp_path / "output.log").read_bytes()
    assert kept.startswith(b"one\ntw\nne\nten\n")
    assert b"1,234 bytes left out" in kept


BINARY = {
    "random": random.Random(0).randbytes(100_000),
    "program": b"\x7fELF\2\1\1" + bytes(5000),
    "gzip": gzip.compress(b"data"),
    "document": b"%PDF-1.4\n\0",
    "wide": "text".encode("utf-16") * 2000,
}


@pytest.mark.parametrize("kind", BINARY)
def test_a_record_saved_with_binary_output_is_read(tmp_path, kind):
    manifest = {"format": 1, "verb": "run", "mpidoctor": "0", "started": ""}
    (tmp_path / layout.MANIFEST).write_text(json.dumps(manifest))
    data = BINARY[kind]
    (tmp_path / layout.OUTPUT).write_bytes(data + b"open: Too many open files\n" + data)
    [finding] = explain(tmp_path).findings
    assert finding.cause == "open-files-limit"
    assert finding.evidence[0].line == data.count(b"\n") + 1
    assert finding.evidence[0].text.endswith("open: Too many open files")
    assert "open-files-limit" in mpidoctor("report", tmp_path, "--markdown", "-").stdout


def test_text_of_any_language_is_no_binary_data():
    text = "\x1b[31mFehler: Größe\x1b[m\x0f\tエラー\r\a\n".encode() + "größe\n".encode("latin-1")
    assert without_binary(text) == text
