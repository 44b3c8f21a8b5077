"""Records that lie inside a folder, have lost their manifest, or are too deep or too large."""

import codecs
import json
import os
import shutil
import tarfile

import pytest

import mpidoctor
from mpidoctor.record import bundle, layout, limits, store
from mpidoctor.record.nodesets import expand_nodes, fold_nodes
from tests import support
from tests.report.test_bundle import write_archive
from tests.report.writing import RECORDS, mail
from tests.support import note_ids, verdict

KINDS = ["run", "fix", "check"]


def copy(kind, folder):
    return shutil.copytree(RECORDS / f"1-{kind}-open-files-limit", folder)


def findings(*paths):
    return verdict(mpidoctor.explain(*paths))[0]


def damage(record):
    return " ".join(x.text for x in mpidoctor.explain(record).notes if x.id == "record-damaged")


def nested(levels):
    return b"[" * levels + b"]" * levels


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("place", ["r", "a/b [1]/r"])
def test_a_record_inside_a_folder_is_read_as_a_record(tmp_path, kind, place):
    record = copy(kind, tmp_path / place)
    expected = mpidoctor.explain(record)
    assert expected.findings
    assert mpidoctor.explain(tmp_path) == expected
    assert mpidoctor.explain(f"{tmp_path}/", record).findings == expected.findings
    assert mail(tmp_path) == mail(record)


def test_the_files_beside_it_are_read_too(tmp_path):
    record = copy("run", tmp_path / "r")
    (record / "notes.txt").write_text("MLNX_OFED_LINUX-5.8-1.0.1.1:\n")
    (tmp_path / "app").write_bytes(b"\x7fELF")
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / layout.MANIFEST).write_text('{"format": 2}')
    diagnosis = mpidoctor.explain(tmp_path)
    assert verdict(diagnosis) == verdict(mpidoctor.explain(record, record / "notes.txt"))
    assert diagnosis.stack != mpidoctor.explain(record).stack
    assert "input-skipped" in note_ids(diagnosis)


def test_a_healthy_record_beside_it_does_not_cost_the_verdict(tmp_path):
    record = copy("run", tmp_path / "b")
    for name in "ac":
        support.mpidoctor("run", "--out", tmp_path / name, "--", "sleep", "0.3")
    assert findings(tmp_path) == findings(record)


def test_a_users_own_files_make_no_record(tmp_path):
    (tmp_path / "watch").mkdir()
    for name in ("nodes.jsonl", "watch/a.jsonl"):
        (tmp_path / name).write_text('{"type": "start", "name": "mesh"}\n')
    assert not store.is_record(str(tmp_path))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("content", "told"),
    [
        (None, "is missing"),
        (b"", "is empty"),
        (b'{"format": 1, "verb": "ru', "is damaged"),
        (b"\0\xff" * 100, "is damaged"),
        (b"[]", "is damaged"),
        (b'{"format": "1", "verb": 1, "ending": []}', "has no valid format, verb"),
        (b'{"x": %s}' % nested(100_000), "more than 100 levels"),
    ],
    ids=["missing", "empty", "cut", "binary", "list", "wrong-types", "nested"],
)
def test_a_record_is_judged_without_its_manifest(tmp_path, kind, content, told):
    record = copy(kind, tmp_path / "r")
    # What a cure proved is in the manifest alone.
    expected = findings(store.evidence_folder(record))
    for path in list(record.rglob(layout.MANIFEST)):
        path.unlink() if content is None else path.write_bytes(content)
    assert findings(record) == findings(tmp_path) == expected
    assert told in damage(record)
    assert expected[0][0] in mail(record)


def test_a_bad_field_of_the_manifest_costs_only_itself(tmp_path):
    path = copy("run", tmp_path / "r") / layout.MANIFEST
    whole = store.load_manifest(path.parent)
    text = json.dumps({**json.loads(path.read_text()), "ending": 1})
    path.write_bytes(codecs.BOM_UTF8 + text.encode())
    assert store.load_record(path.parent).manifest.submission == whole.submission
    assert "has no valid ending" in damage(path.parent)


def test_a_damaged_manifest_alone_is_refused(tmp_path):
    (tmp_path / layout.MANIFEST).touch()
    with pytest.raises(mpidoctor.MpidoctorError, match=r"no evidence, and \S+ is empty"):
        mpidoctor.explain(tmp_path)


@pytest.mark.parametrize("name", ["watch/x-1.jsonl", layout.NODES, layout.TRACE, layout.LISTINGS])
@pytest.mark.parametrize("kind", ["nested", "huge", "pipe", "endless", "junk"])
def test_a_bad_file_costs_only_itself(tmp_path, name, kind):
    record = copy("run", tmp_path / "r")
    expected, path = findings(record), record / name
    if kind == "pipe":
        os.mkfifo(path)
    elif kind == "endless":
        path.symlink_to("/dev/zero")
    elif kind == "junk":
        path.write_bytes(b"x\n\n" * 1_000_000)
    else:
        path.write_bytes(b'{"type":"trouble","name":"a","text":"a","x":%s}' % nested(101))
    if kind == "huge":
        os.truncate(path, limits.MAX_ROW_BYTES + 1)
    assert findings(record) == expected
    assert name == layout.LISTINGS or path.name in damage(record)
    assert expected[0][0] in mail(record)


@pytest.mark.parametrize("name", ["watch/x-1.jsonl", layout.NODES])
def test_a_huge_record_is_refused_unread(tmp_path, name):
    path = copy("run", tmp_path / "r") / name
    path.touch()
    os.truncate(path, limits.MAX_RECORD_BYTES + 1)
    with pytest.raises(mpidoctor.MpidoctorError, match="too large"):
        mpidoctor.explain(tmp_path / "r")


def test_a_large_record_loses_samples_and_keeps_its_verdict(tmp_path, monkeypatch):
    record = copy("run", tmp_path / "r")
    (path,) = record.glob("watch/*")
    rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join(row * (20 if '"sample"' in row else 1) for row in rows))
    expected, whole = findings(record), store.load_record(record).watches[0]
    monkeypatch.setattr(limits, "WHOLE_RECORD_BYTES", 1000)
    thin = store.load_record(record).watches[0]
    assert (thin.exits, thin.samples[-1]) == (whole.exits, whole.samples[-1])
    assert len(thin.samples) < len(whole.samples)
    assert (findings(record), "one sample in" in damage(record)) == (expected, True)


def test_rows_with_sorted_keys_give_the_same_diagnosis(tmp_path):
    record = copy("run", tmp_path / "r")
    expected, (path,) = mpidoctor.explain(record).findings[0], record.glob("watch/*")
    rows = map(json.loads, path.read_text().splitlines())
    path.write_text("".join(json.dumps(row, sort_keys=True) + "\r\n" for row in rows))
    finding = mpidoctor.explain(record).findings[0]
    assert finding.summary == expected.summary
    assert "descriptors: 74 /dev/null, 15 pipe" in finding.evidence[1].text


def test_nesting_is_counted_exactly_and_not_inside_texts():
    limits.refuse_deep_nesting(nested(100))
    limits.refuse_deep_nesting(b'["\\"%s", %s[]]' % (b"[" * 500, b"[{}]," * 500))
    for document in (nested(101), b"[" * 101, b"[[]," * 101 + b"1" + b"]" * 101):
        with pytest.raises(ValueError, match="100 levels"):
            limits.refuse_deep_nesting(document)


@pytest.mark.parametrize(
    ("name", "size", "told"),
    [("logs/a", bundle.MAX_LOG_BYTES + 1, "over 64 MiB"), ("b", 1 << 32, "over 512 MiB")],
)
def test_a_bundle_is_refused_by_a_members_header(tmp_path, name, size, told):
    member = tarfile.TarInfo(name)
    member.size = size
    (tmp_path / "b").write_bytes(tarfile.TarInfo(bundle.INDEX).tobuf() + member.tobuf())
    with pytest.raises(mpidoctor.MpidoctorError, match=told):
        mpidoctor.explain(tmp_path / "b")


def test_a_deep_bundle_is_refused(tmp_path):
    write_archive(tmp_path / "b", {bundle.INDEX: b'{"format": 1, "x": %s}' % nested(200)})
    with pytest.raises(mpidoctor.MpidoctorError, match="100 levels"):
        mpidoctor.explain(tmp_path / "b")


def test_a_huge_node_set_is_not_expanded():
    assert expand_nodes("n[1-99999999999]") == expand_nodes("a[1-9999]b[1-9999]") == []
    assert fold_nodes(["n[1-99999999999]", "a"]) == "a,n[1-99999999999]"
    assert expand_nodes("a[1-2,5],b") == ["a1", "a2", "a5", "b"]


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (b"a = " + nested(101), "100 levels"),
        (b"a = " + nested(100_000), "100 levels"),
        (b"a = " + b"{a = " * 5000 + b"1" + b"}" * 5000, "100 levels"),
        (b"a." * 500_000 + b"a = 1", "100 levels"),
        (b"#" * (5 << 20), "larger than 4 MiB"),
    ],
    ids=["lists", "many-lists", "tables", "keys", "large"],
)
def test_a_sites_knowledge_has_limits(tmp_path, monkeypatch, content, told):
    (tmp_path / "a.toml").write_bytes(content)
    monkeypatch.setenv("MPIDOCTOR_KNOWLEDGE", str(tmp_path))
    with pytest.raises(mpidoctor.MpidoctorError, match=told):
        mpidoctor.explain_text("a")
