import gzip
import io
import json
import re
import tarfile

import pytest

import mpidoctor
from mpidoctor.record import bundle, store
from tests import support
from tests.check.nodes import node, record_of
from tests.support import LOGS, ROOT, verdict

RECORDS = sorted((ROOT / "tests" / "records").iterdir())
PLANTED = {
    "user": "kowalska",
    "host": "tigris042",
    "other_host": "euphrates",
    "domain": "hpc.uni-beispiel.de",
    "account": "astro_grant7",
    "address": "10.149.3.77",
    "ipv6": "fe80::ba59:9f03:d4:1a2b",
    "guid": "b859:9f03:00d4:1a2b",
    "token": "ghp_0123456789abcdefghijABCDEFGHIJ",
    "password": "correct-horse",
}
LOG = """[{user}@{other_host} run]$ sbatch --account={account} job.sh
From: {user}@{domain}
export DB_PASSWORD={password}; git clone https://{token}@example.com/x
Open MPI v4.1.4, MLNX_OFED_LINUX-5.8-1.0.1.1, Version 2021.8.0.1
node_guid: {guid} at tcp://{address}:4711 or {ipv6} from /home/{user}/bin/app
<script>alert(1)</script> ``` [link](http://x) on {host}.{domain} in tigris[040-042] for {account}
[{host}:123] Read -1, expected 4096, errno = 1 <img src=x onerror=alert(2)>
""".format(**PLANTED)


def report(tmp_path, *inputs):
    outputs = {form: tmp_path / f"out.{form}" for form in ("html", "markdown", "bundle")}
    options = [word for form, path in outputs.items() for word in (f"--{form}", path)]
    done = support.mpidoctor("report", *inputs, *options)
    assert done.returncode in (0, 1), done.stderr
    return outputs


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    (folder / "record").mkdir()
    environment = {"LD_LIBRARY_PATH": "/home/{user}/lib:/scratch/{user}".format(**PLANTED)}
    nodes = [node(PLANTED["host"], environment=environment), node("tigris043")]
    record = record_of(
        nodes, command=["srun", "-A", PLANTED["account"]], host=PLANTED["other_host"]
    )
    record.manifest.silent_nodes = {"tigris044": "it hung"}
    store.save_record(folder / "record", record, LOG.encode())
    log = folder / f"{PLANTED['user']}.log"
    log.write_text(LOG)
    return folder, report(folder, log, folder / "record")


@pytest.mark.parametrize("form", ["html", "markdown", "bundle"])
def test_no_planted_value_is_left_and_versions_are(planted, form):
    content = planted[1][form].read_bytes()
    text = (gzip.decompress(content) if form == "bundle" else content).decode(errors="ignore")
    assert [value for value in [*PLANTED.values(), "tigris"] if value in text] == []
    assert all(version in text for version in ("v4.1.4", "5.8-1.0.1.1", "2021.8.0.1"))


def test_the_aliases_stay_with_the_user(planted):
    key = planted[0] / "out.html.aliases.json"
    originals = json.loads(key.read_text()).values()
    assert (PLANTED["user"] in originals, PLANTED["token"] in originals) == (True, False)
    assert key.stat().st_mode & 0o077 == 0
    unredacted = support.mpidoctor("report", planted[0] / "record", "--no-redact")
    assert PLANTED["host"] in unredacted.stdout


def test_markup_in_a_log_stays_text(planted):
    page, mail = planted[1]["html"].read_text(), planted[1]["markdown"].read_text()
    assert ("&lt;script&gt;" in page, "<script" in page, "<img" in page) == (True, False, False)
    outside_code = re.sub(r"(?s)(`+)(?!`).*?(?<!`)\1(?!`)", "", mail)
    assert "<script>" in mail
    assert not any(markup in outside_code for markup in ("<script", "<img", "]("))


@pytest.mark.parametrize("evidence", [*RECORDS, *LOGS[:3]], ids=lambda path: path.name)
def test_a_bundle_gives_the_same_verdict(tmp_path, evidence):
    outputs = report(tmp_path, evidence)
    assert verdict(mpidoctor.explain(outputs["bundle"])) == verdict(mpidoctor.explain(evidence))


def test_the_mail_opens_with_a_reply_lists_what_is_missing_and_stays_small(tmp_path):
    log = tmp_path / "job.log"
    log.write_text((ROOT / "examples" / "job.log").read_text() * 20_000)
    mail = report(tmp_path, log)["markdown"].read_text()
    lead = mail.partition("\n\n")[0].splitlines()
    assert (len(lead) <= 10, "privileged-qkey" in lead[0], len(mail) < 150_000) == (True,) * 3
    assert "mpidoctor check" in mail.partition("## Still missing")[2]


def test_an_input_is_never_overwritten(tmp_path):
    (tmp_path / "job.log").write_text("text\n")
    done = support.mpidoctor("report", "job.log", "--markdown", "job.log", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "job.log").read_text()) == (2, "text\n")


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
