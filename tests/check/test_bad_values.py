"""One bad value in what the probe wrote costs that value, and is told."""

import json
import shutil
from dataclasses import MISSING, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mpidoctor
from mpidoctor.probe.records.decoding import from_json
from mpidoctor.probe.records.encoding import field_defaults, to_json
from mpidoctor.probe.records.node import CgroupLimit, Limit, NodeReport
from mpidoctor.probe.records.rdma import Device, Port, Rdma, VerbsTrial
from mpidoctor.probe.records.watch import End, Exit, NodeState, Sample, Start, Summary, Usage
from mpidoctor.record import bundle, decoding, store
from mpidoctor.record.decoding import decode_listing, decode_report
from mpidoctor.record.encoding import encode
from mpidoctor.record.rows import RowReader
from mpidoctor.record.submission import Submission
from mpidoctor.record.summaries import add_summaries, save_summary
from tests.check.nodes import node
from tests.support import ROOT, causes, note_ids

RECORDS = ROOT / "tests" / "records"
RUN = RECORDS / "1-run-open-files-limit"
TRIAL = VerbsTrial({"open": "ok"}, {"max_qp": 9}, 4096)
WITH_RDMA = node(
    rdma=Rdma([Device("mlx5_0", ports=[Port(2, "ACTIVE")], trial=TRIAL)], gpus={"amd": 1}),
    cgroups=[CgroupLimit("pids", "/job", 50, 7)],
)
REPORTS = [(RECORDS / "1-check-open-files-limit/nodes.jsonl").read_bytes(), to_json(WITH_RDMA)]
ROWS = next(RUN.glob("watch/*")).read_bytes().splitlines()
# As JSON. Each is bad in any field; the last two are not even JSON to msgspec.
BAD = [b"1e400", b"-1e400", b"1e300", b"-4294967296", b"9" * 30, b"9" * 5000, b"[[]]", b'"\xff"']
BAD += [b"NaN", b'"\\ud800"']
# Without one of these, the object that holds it says nothing.
ESSENTIAL = {"pid", "soft", "hard", "limit", "resource", "count", "size_bytes"}


def leaves(value, path=()):
    """Each plain value of a JSON document, by its path."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    return {at: x for key, item in value.items() for at, x in leaves(item, (*path, key)).items()}


def with_value(text, path, value):
    holder = document = json.loads(text)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = "@@"
    return json.dumps(document, separators=(",", ":")).encode().replace(b'"@@"', value)


def without(record, path):
    """The record as it should be without the value at a JSON path, or MISSING if it goes too."""
    if not path:
        return MISSING
    key = record._fields[path[0]] if isinstance(record, tuple) else path[0]
    if isinstance(record, (list, dict)):
        copy = record.copy()
        copy[key] = without(record[key], path[1:])
        if copy[key] is MISSING:
            del copy[key]
        return copy
    value = without(getattr(record, key), path[1:])
    if value is MISSING:
        value = field_defaults(type(record))[key]
    if value is MISSING:
        if key in ESSENTIAL:
            return MISSING
        name = getattr(record, "host", "")
        value = {"name": name, "seconds": 0, "time": 0}.get(key, "unknown")
    change = {key: value}
    return record._replace(**change) if isinstance(record, tuple) else replace(record, **change)


def read_rows(*lines):
    """The rows that a reader accepts, and what it tells of the rest."""
    rows, reader = [], RowReader("w")
    reader.watch = type("Collector", (), {"add": staticmethod(rows.append)})
    for line in lines:
        reader.add_line(line)
    return rows, reader.damage.sentences()


def places(texts):
    # Older start rows have `limits`, which no release reads.
    return [
        (text, path)
        for text in texts
        for path in leaves(json.loads(text))
        if path != ("type",) and not (b'"start"' in text and path[0] == "limits")
    ]


def assert_only_loss(damaged, whole, path):
    assert any("the recorded value" in why for why in damaged.unreadable.values())
    expected = without(whole, path)
    assert expected.unreadable.items() <= damaged.unreadable.items()
    assert replace(damaged, unreadable={}) == replace(expected, unreadable={})


@settings(max_examples=400)
@given(st.sampled_from(places(REPORTS)), st.sampled_from(BAD))
def test_a_report_survives_any_one_bad_value(place, value):
    text, path = place
    assert_only_loss(decode_report(with_value(text, path, value)), decode_report(text), path)


@settings(max_examples=600)
@given(st.sampled_from(places(ROWS)), st.sampled_from(BAD))
def test_a_row_survives_any_one_bad_value(place, value):
    text, path = place
    (whole,), _ = read_rows(text)
    rows, told = read_rows(with_value(text, path, value))
    if path[0] == "report":
        assert_only_loss(rows[0].report, whole.report, path[1:])
    else:
        assert rows == ([] if path == ("pid",) else [without(whole, path)])
        assert len(told) == 1


@pytest.mark.parametrize(
    ("path", "value", "reason"),
    [
        (("page_bytes",), b"0", "is out of range"),
        (("page_bytes",), b"null", "is not a number"),
        (("cpus",), b"true", "is not a number"),
        (("cpus",), b"1.5", "is not a whole number"),
        (("memory", "MemTotal"), b"-1", "is out of range"),
        (("limits", "memlock"), b"[-2,-1]", "has a bad soft"),
        (("limits", "memlock"), b"[5]", "has no hard"),
        (("rdma", "devices"), b"null", "is not a list"),
        (("kernel",), b"5", "is not text"),
    ],
)
def test_a_loss_is_told_with_its_place_and_reason(path, value, reason):
    report = decode_report(with_value(REPORTS[1], path, value))
    assert report.unreadable == {".".join(path): f"the recorded value {reason}"}


def test_good_documents_stay_on_the_fast_path_and_the_slow_one_agrees(monkeypatch):
    monkeypatch.setattr(decoding, "from_json", None)
    rows, told = read_rows(*ROWS)
    assert told == []
    for text, record in zip(ROWS + REPORTS, [*rows, *map(decode_report, REPORTS)]):
        assert from_json(text, type(record)) == (record, {})


def test_odd_but_true_numbers_and_the_fields_of_a_later_release_are_no_loss():
    report = node(rdma=Rdma([Device(trial=VerbsTrial(limits={"max_mr": -1}))]))
    assert decode_report(to_json(report)) == report
    ending = Exit(1, 2.0, NodeState(), usage=Usage(1), fault_address=2**64 - 1)
    later = to_json(ending).replace(b"null]", b'null,7],"new":-1')
    assert read_rows(later) == ([ending], [])


def test_no_document_passes_for_another():
    listing = b'{"node":"n1","command":"fi_info","text":""}'
    assert (decode_report(listing), decode_listing(REPORTS[0])) == (None, None)
    for text in (b"{}", b"[]", b"7", b"[" * 100_000, REPORTS[0][:99]):
        assert decode_report(text) is None


def test_a_row_without_its_time_takes_that_of_the_row_before():
    rows, _ = read_rows(to_json(Sample(3.0, NodeState(), [])), b'{"type":"end","seconds":null}')
    assert rows[1] == End(3.0)


def test_probe_and_host_write_the_same_json_without_defaults():
    sample = Sample(0.5, NodeState(oom_kills=0), [Usage(7, 1)])
    report = NodeReport("n1", limits={"memlock": Limit(1, -1)})
    for write in (to_json, encode):
        assert write(End(1.5)) == b'{"type":"end","seconds":1.5}'
        assert write(report) == b'{"name":"n1","limits":{"memlock":[1,-1]}}'
        assert write(sample) == (
            b'{"type":"sample","seconds":0.5,"node":{"oom_kills":0},"processes":[[7,1%s]]}'
            % (b",null" * (len(Usage._fields) - 2))
        )


def test_a_record_keeps_its_verdict_and_tells_the_loss(tmp_path):
    folder = shutil.copytree(RUN, tmp_path / "record")
    (rows,) = folder.glob("watch/*")
    rows.write_bytes(rows.read_bytes().replace(b'"available_kib":', b'"available_kib":-'))
    diagnosis = mpidoctor.explain(folder)
    assert causes(diagnosis)[0] == "open-files-limit"
    assert "record-damaged" in note_ids(diagnosis)


@pytest.mark.parametrize("field", ["time", "job"])
def test_a_bad_start_does_not_make_a_node_an_earlier_job(tmp_path, field):
    store.save_manifest(tmp_path, store.new_manifest("wrap", Submission()))
    (tmp_path / "watch").mkdir()
    for name in ("n1", "n2", "n3"):
        start = to_json(Start(name, 1e9, NodeState(), job="7"))
        row = with_value(start, (field,), b"[]") if name == "n2" else start
        (tmp_path / "watch" / f"{name}.jsonl").write_bytes(row)
    assert sorted(watch.name for watch in store.load_record(tmp_path).watches) == ["n1", "n2", "n3"]


def test_a_summary_survives_a_bad_value(tmp_path):
    summary = to_json(Summary("n1-9", [Sample(1.0, NodeState(5, 6), []), End(2.0)]))
    document = with_value(summary, ("rows", 0, "node", "available_kib"), b"1e400")
    records = []
    add_summaries(records, [document, REPORTS[0]])
    store.save_manifest(tmp_path, records[0].manifest)
    (tmp_path / "watch").mkdir()
    save_summary(tmp_path, document)
    for record in (records[0], store.load_record(tmp_path)):
        (watch,), (told,) = record.watches, record.damage
        assert (watch.samples[0].node, watch.has_ended) == (NodeState(None, 6), True)
        assert "sample.node.available_kib" in told


def test_a_bundle_survives_bad_values(tmp_path):
    record = store.load_record(RUN)
    record.nodes = [WITH_RDMA]
    index = encode(bundle.Bundle(records=[record]))
    (tmp_path / bundle.INDEX).write_bytes(index)
    assert bundle.read_bundle(str(tmp_path)).records == [record]
    for path in ("nodes", 0, "local_ranks"), ("watches", 0, "samples", 0, "processes", 0, 1):
        index = with_value(index, ("records", 0, *path), b"-5")
    (tmp_path / bundle.INDEX).write_bytes(index)
    (read,) = bundle.read_bundle(str(tmp_path)).records
    assert list(read.nodes[0].unreadable) == ["local_ranks"]
    assert read.watches[0].exits == record.watches[0].exits
    assert "sample.processes.resident_kib" in read.damage[0]
