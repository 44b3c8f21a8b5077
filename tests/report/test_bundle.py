import gzip
import io
import random
import subprocess
import tarfile

import pytest

import mpidoctor
from mpidoctor.record import bundle
from mpidoctor.record.fix import FixResult
from tests import support
from tests.report.writing import RECORDS, mail, report
from tests.support import LOGS, ROOT, verdict

SAMPLE = RECORDS / "1-bundle-map-count-limit.tar.gz"


@pytest.mark.parametrize("evidence", [*sorted(RECORDS.iterdir()), *LOGS[:3]], ids=lambda x: x.name)
def test_a_bundle_gives_the_same_verdict(tmp_path, evidence):
    outputs = report(tmp_path, evidence)
    assert verdict(mpidoctor.explain(outputs["bundle"])) == verdict(mpidoctor.explain(evidence))


def test_what_the_user_stated_travels_with_it(tmp_path):
    log = ROOT / "examples" / "job.log"
    outputs = report(tmp_path, log, "--fact", "libfabric=1.17", "--fails-with", "FI_PROVIDER=verbs")
    there = mpidoctor.explain(outputs["bundle"])
    assert there.stack["libfabric"] == "1.17"
    assert {"FI_PROVIDER": "verbs"} not in [each.settings for each in there.findings[0].remedies]


def test_a_huge_log_is_cut_and_keeps_its_verdict_and_its_line_numbers(tmp_path):
    noise = "step 1 is done, residual 0.001\n" * 100_000
    log = tmp_path / "job.log"
    log.write_text(f"{noise}export FI_PROVIDER=psm3\n{noise}{LOGS[0].read_text()}{noise}")
    outputs, whole = report(tmp_path, log), mpidoctor.explain(log)
    assert verdict(mpidoctor.explain(outputs["bundle"])) == verdict(whole)
    (kept,) = bundle.read_bundle(str(outputs["bundle"])).logs.values()
    assert len(kept) < 3 << 20
    assert "FI_PROVIDER=psm3" in kept
    assert f"> {whole.findings[0].evidence[0].line}: " in outputs["markdown"].read_text()


def test_a_log_from_a_pipe_is_kept(tmp_path):
    support.mpidoctor("report", "/dev/stdin", "--bundle", tmp_path / "b", input=LOGS[0].read_text())
    assert verdict(mpidoctor.explain(tmp_path / "b")) == verdict(mpidoctor.explain(LOGS[0]))


def test_it_opens_unpacked_and_packed_again(tmp_path):
    (tmp_path / "read").mkdir()
    subprocess.run(["tar", "-xf", SAMPLE, "-C", tmp_path / "read"], check=True)
    subprocess.run(["tar", "-cf", tmp_path / "again.tar", "-C", tmp_path, "./read"], check=True)
    expected = mpidoctor.explain(SAMPLE)
    assert mpidoctor.explain(tmp_path / "read") == expected
    assert mpidoctor.explain(tmp_path / "again.tar") == expected


def test_a_link_in_an_unpacked_bundle_is_not_followed(tmp_path):
    subprocess.run(["tar", "-xf", SAMPLE, "-C", tmp_path], check=True)
    (tmp_path / "private").write_text("not for the list\n")
    (tmp_path / "logs" / "a.log").symlink_to(tmp_path / "private")
    assert list(bundle.read_bundle(str(tmp_path)).logs) == ["output.log"]
    assert "not for the list" not in mail(tmp_path)


def write_archive(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, data in {"mpidoctor-bundle.json": b'{"format": 1}', **members}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def test_reading_a_bundle_writes_nothing(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    write_archive(
        "b", {"../escaped": b"x", "logs/../../escaped": b"x", f"{tmp_path}/absolute": b"x"}
    )
    assert mpidoctor.explain("b").findings == []
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["b", "here"]


def test_an_oversized_bundle_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_BYTES", 1 << 20)
    write_archive(tmp_path / "b", {f"logs/{number}": bytes(600_000) for number in range(4)})
    with pytest.raises(mpidoctor.MpidoctorError, match="over 1 MiB"):
        mpidoctor.explain(tmp_path / "b")


def test_a_header_counts_towards_the_size(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_BYTES", 1 << 20)
    write_archive(tmp_path / "b", {"x" * (2 << 20): b""})
    with pytest.raises(mpidoctor.MpidoctorError, match="over 1 MiB"):
        mpidoctor.explain(tmp_path / "b")


@pytest.mark.parametrize(
    ("index", "reason"),
    [
        (b'{"format": 2}', "newer"),
        (b"{", "damaged"),
        (b"{}", "damaged"),
        (b'{"records": [1]}', "damaged"),
        (b"[" * 100_000, "damaged"),
    ],
    ids=["newer", "cut", "empty", "wrong-type", "nested"],
)
def test_a_bad_index_is_refused_with_the_reason(tmp_path, index, reason):
    write_archive(tmp_path / "b", {"mpidoctor-bundle.json": index})
    with pytest.raises(mpidoctor.MpidoctorError, match=reason):
        mpidoctor.explain(tmp_path / "b")


def test_a_bundle_that_was_cut_off_is_never_judged(tmp_path):
    content = gzip.compress(gzip.decompress(SAMPLE.read_bytes()))
    for size in [len(content) - 1, *random.Random(1).sample(range(2000, len(content)), 10)]:
        (tmp_path / "b").write_bytes(content[:size])
        with pytest.raises(mpidoctor.MpidoctorError, match="damaged"):
            mpidoctor.explain(tmp_path / "b")


def test_a_plain_archive_cut_between_its_members_is_refused(tmp_path):
    content = gzip.decompress(SAMPLE.read_bytes())
    (tmp_path / "b").write_bytes(content[: content.index(b"logs/output.log")])
    with pytest.raises(mpidoctor.MpidoctorError, match="cut off"):
        mpidoctor.explain(tmp_path / "b")


def test_causes_and_facts_of_another_installation_are_passed_over(tmp_path):
    theirs = bundle.read_bundle(str(SAMPLE))
    theirs.facts.update(ucx="", site_fact="1")
    theirs.records[0].manifest.fix = FixResult(outcome="fixed", proven=["site-cause"])
    (tmp_path / "b").write_bytes(bundle.pack(theirs))
    assert verdict(mpidoctor.explain(tmp_path / "b")) == verdict(mpidoctor.explain(SAMPLE))
