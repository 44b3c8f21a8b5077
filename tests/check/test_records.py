import json
import os

import pytest

import mpidoctor
from tests import support
from tests.support import ROOT, causes, note_ids

# A record of each released format, named FORMAT-VERB-CAUSE.
SAMPLES = sorted((ROOT / "tests" / "records").iterdir())


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check") / "record"
    environment = {**os.environ, "UCX_SECRET_TOKEN": "hunter2"}
    return folder, support.mpidoctor("check", "--json", "--out", folder, env=environment)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_every_released_format_still_opens(sample):
    diagnosis = mpidoctor.explain(sample)
    assert causes(diagnosis)[0] == sample.name.split("-", 2)[2].removesuffix(".tar.gz")
    assert "record-damaged" not in note_ids(diagnosis)


def test_a_record_is_private_and_gives_the_same_verdict_later(checked):
    folder, done = checked
    assert json.loads(support.mpidoctor("explain", folder, "--json").stdout) == json.loads(
        done.stdout
    )
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]} == {0}
    assert not any(b"hunter2" in path.read_bytes() for path in folder.iterdir())


def test_a_record_is_never_overwritten(checked):
    done = support.mpidoctor("check", "--out", checked[0])
    assert (done.returncode, "not empty" in done.stderr) == (2, True)


def test_without_out_nothing_is_kept(tmp_path):
    assert "Measured on" in support.mpidoctor("check", "--all", cwd=tmp_path).stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("text", "reason"), [('{"format": 99}', "newer"), ("{", "not a valid")])
def test_a_record_that_cannot_be_read_says_why(tmp_path, text, reason):
    (tmp_path / "mpidoctor.json").write_text(text)
    with pytest.raises(mpidoctor.MpidoctorError, match=reason):
        mpidoctor.explain(tmp_path)
