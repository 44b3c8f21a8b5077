import gzip
import io
import json
import random
import subprocess
import tarfile

import pytest

import mpidoctor
from mpidoctor.logs import archives
from tests.explain.paste_forms import tar_of, zip_of
from tests.support import MPIDOCTOR, ROOT, causes, note_ids, verdict

EXAMPLE = (ROOT / "examples" / "job.log").read_bytes()
OTHER = b"accept failed: Too many open files\n"
FILES = {
    "job/ranks/1.err.gz": gzip.compress(EXAMPLE),
    "job/core": b"\x7fELF" + bytes(100),
    "job/.history": OTHER,
    "job/source.tar": tar_of({"old.log": OTHER}),
    "job/job.out": b"step 1\n",
}
PACKERS = {
    "tar": tar_of,
    "tar.gz": lambda files: tar_of(files, "w:gz"),
    "tar.bz2": lambda files: tar_of(files, "w:bz2"),
    "tar.xz": lambda files: tar_of(files, "w:xz"),
    "zip": zip_of,
    "zip.gz": lambda files: gzip.compress(zip_of(files)),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_an_archive_gives_the_verdict_of_its_folder(tmp_path, kind):
    for name, data in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    (tmp_path / "packed").write_bytes(PACKERS[kind](FILES))
    diagnosis = mpidoctor.explain(tmp_path / "packed")
    assert verdict(diagnosis) == verdict(mpidoctor.explain(tmp_path / "job"))
    assert causes(diagnosis) == causes(mpidoctor.explain_text(EXAMPLE))
    assert diagnosis.findings[0].evidence[0].source == f"{tmp_path}/packed/job/ranks/1.err.gz"
    assert "input-truncated" not in note_ids(diagnosis)
    assert [note.id for note in diagnosis.notes if "job/core" in note.text] == ["input-skipped"]


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_an_archive_may_come_through_a_pipe(kind):
    command = [*MPIDOCTOR, "explain", "--json", "-"]
    done = subprocess.run(command, input=PACKERS[kind](FILES), capture_output=True)
    assert json.loads(done.stdout)["findings"][0]["cause"] == "privileged-qkey"


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_a_large_member_is_read_as_it_comes(kind):
    packed = PACKERS[kind]({"out": b"step 1 is done\n" * 400_000 + OTHER})
    assert mpidoctor.explain_text(packed).findings[0].evidence[0].line == 400_001


@pytest.mark.parametrize("kind", ["tar", "tar.gz"])
def test_a_tar_that_is_cut_off_is_judged_as_far_as_it_goes(kind):
    packed = PACKERS[kind]({"out": EXAMPLE + random.Random(1).randbytes(9000).hex("\n").encode()})
    diagnosis = mpidoctor.explain_text(packed[: len(packed) // 2])
    assert causes(diagnosis)[0] == "privileged-qkey"
    assert any("is cut off" in note.text for note in diagnosis.notes)


def test_of_a_record_in_an_archive_the_output_is_read_and_the_rest_is_named():
    files = {"r/output.log": EXAMPLE, "r/trials/a-1/output.log": OTHER, "r/mpidoctor.json": b"{}"}
    diagnosis = mpidoctor.explain_text(tar_of(files))
    assert verdict(diagnosis) == verdict(mpidoctor.explain_text(EXAMPLE))
    assert any("measurements" in note.text for note in diagnosis.notes)


def header_for(size):
    member = tarfile.TarInfo("out")
    member.size = size
    return member.tobuf()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (header_for(archives.MAX_UNPACKED_BYTES), "over 64 GiB"),
        (tar_of({"a" * 2 * archives.MAX_HEADER_BYTES: OTHER}, "w:gz"), "header of over 1 MiB"),
        (zip_of(FILES)[:-30], "damaged or cut off"),
        (zip_of({}), "no readable text log"),
        (tar_of({"core": FILES["job/core"]}), "core dump"),
    ],
    ids=["size", "header", "cut-zip", "empty", "binary"],
)
def test_an_archive_that_cannot_be_read_is_refused_with_the_reason(content, reason):
    with pytest.raises(mpidoctor.MpidoctorError, match=reason):
        mpidoctor.explain_text(content)


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_too_many_members_are_refused(monkeypatch, kind):
    monkeypatch.setattr(archives, "MAX_FILES", 3)
    with pytest.raises(mpidoctor.MpidoctorError, match="over 3 members"):
        mpidoctor.explain_text(PACKERS[kind](FILES))


@pytest.mark.parametrize("kind", ["tar", "tar.xz", "zip"])
def test_a_changed_byte_gives_a_diagnosis_or_a_clear_error(kind):
    packed, rng = PACKERS[kind]({"a": OTHER, "b": OTHER}), random.Random(1)
    outcomes = set()
    for _ in range(120):
        changed = io.BytesIO(packed)
        changed.seek(rng.randrange(min(len(packed), 2048)))
        changed.write(rng.randbytes(1))
        try:
            outcomes.add(mpidoctor.explain_text(changed.getvalue()).schema)
        except mpidoctor.MpidoctorError as error:
            assert str(error).startswith("<text>")
            outcomes.add("refused")
    assert outcomes == {1, "refused"}
