import json
import os
from functools import cache
from unittest import mock

import pytest

import mpidoctor
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.records.listing import Listing
from mpidoctor.record import store
from mpidoctor.record.bundle import read_bundle
from mpidoctor.record.case import Case
from mpidoctor.report.kept_logs import KeptLog, Span
from mpidoctor.report.material import Material
from mpidoctor.report.redaction.redact import redact
from mpidoctor.report.redaction.vocabulary import Vocabulary
from tests import support
from tests.check.nodes import node, record_of
from tests.report.writing import FORMS, RECORDS, mail, report, text_of
from tests.run import sized
from tests.support import LOGS, verdict

PLANTED = {
    "user": "kowalska",
    "runner": "jdoe",
    "home": "/vol/particles",
    "host": "tigris042",
    "other_host": "euphrates",
    "domain": "hpc.uni-beispiel.de",
    "account": "astro_grant7",
    "project": "darkmatter",
    "address": "10.149.3.77",
    "ipv6": "fe80::ba59:9f03:d4:1a2b",
    "guid": "b859:9f03:00d4:1a2b",
    "token": "ghp_0123456789abcdefghijABCDEFGHIJ",
    "password": "correct-horse",
}
LOG = """\x1b[32m[{user}@{other_host} run]$\x1b[0m sbatch --account={account} job.sh
From: {user}@{domain}
export DB_PASSWORD={password}; git clone https://{token}@example.com/x
Open MPI v4.1.4, MLNX_OFED_LINUX-5.8-1.0.1.1, Version 2021.8.0.1, libfabric 1.15.2.0
node_guid: {guid} at tcp://{address}:4711 or {ipv6} from /home/{user}/bin/app
{project} of {runner} in {home}/{runner} on {host}.{domain} in tigris[040-042] for {account}
[{host}:123] Read -1, expected 4096, errno = 1 {password} {user}
export UCX_SITE_TOKEN={password}
""".format(**PLANTED)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Every value is in a log, a file's name, a listing, and the texts of two records."""
    folder = tmp_path_factory.mktemp("planted")
    everything = " ".join(PLANTED.values())
    (folder / "nodes").mkdir()
    nodes = [node(PLANTED["host"], environment={"LD_LIBRARY_PATH": everything}), node("tigris043")]
    record = record_of(nodes, command=["srun", everything], host=PLANTED["other_host"])
    record.manifest.silent_nodes = {"tigris044": everything}
    store.save_record(folder / "nodes", record, LOG.encode())
    listing = Listing(node=PLANTED["host"], command="fi_info", text=everything, problem=everything)
    store.save_listings(folder / "nodes", [listing])
    source = RECORDS / "1-fix-open-files-limit"
    for path in filter(os.path.isfile, source.rglob("*")):
        copy = folder / "fix" / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        text = path.read_text().replace('"vm"', f'"{PLANTED["host"]}"')
        copy.write_text(text.replace('"/', f'"{everything} /').replace("ulimit", everything))
    log = folder / f"{PLANTED['user']}.log"
    log.write_text(LOG)
    user = {"USER": PLANTED["runner"], "HOME": "{home}/{runner}".format(**PLANTED)}
    stated = ["--hide", PLANTED["project"], "--works-with", f"-x A={PLANTED['address']}"]
    hidden = [*stated, "--hide", PLANTED["home"]]
    inputs = [log, folder / "nodes", folder / "fix"]
    return folder, report(folder, *inputs, *hidden, env={**os.environ, **user})


@pytest.mark.parametrize("form", FORMS)
def test_no_planted_value_is_left_and_versions_are(planted, form):
    text = text_of(planted[1][form])
    assert [value for value in [*PLANTED.values(), "tigris"] if value in text] == []
    versions = ("v4.1.4", "5.8-1.0.1.1", "2021.8.0.1", "1.15.2.0")
    assert [version for version in versions if version not in text] == []


def test_the_aliases_stay_with_the_user(planted):
    key = planted[0] / "out.html.aliases.json"
    originals = json.loads(key.read_text()).values()
    assert PLANTED["user"] in originals
    assert not {PLANTED["token"], PLANTED["password"]} & set(originals)
    assert key.stat().st_mode & 0o077 == 0
    assert PLANTED["host"] in mail(planted[0] / "nodes")


@cache
def knowledge_and_words():
    knowledge = load_knowledge()
    return knowledge, Vocabulary(knowledge)


def redacted(text):
    knowledge, words = knowledge_and_words()
    material = Material(Case(), [KeptLog("log", [Span(1, text)])], [])
    # Collecting the words would be most of each test's time.
    with mock.patch("mpidoctor.report.redaction.redact.Vocabulary", lambda _: words):
        return redact(material, [], [], knowledge)[0].logs[0].text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/alice/x %2Falice ALICE", "/home/anon1/x %2Fanon1 anon1"),
        ("/global/homes/b/bob/a bobcat bob", "/global/homes/b/anon1/a bobcat anon1"),
        ("/home/test/a: a test", "/home/anon1/a: a test"),
        ("[user1@gate ~]$ ls /home/bert", "[anon1@host1 ~]$ ls /home/anon2"),
        ("/scratch/wrf_eu/in and wrf_eu", "/scratch/folder1/in and folder1"),
        ("#SBATCH -A m1234\ncharged m1234", "#SBATCH -A account1\ncharged account1"),
        ("[node01:1] node[01-09] node07 node0", "[host1-01:1] host1-[01-09] host1-07 node0"),
        ('declare -x USER="ewa"\nHostname  : wombat', 'declare -x USER="anon1"\nHostname  : host1'),
        ("/work/e723/e723/jmac/run jmac", "/work/folder1/folder1/folder2/run folder2"),
        ("/lustre/tigris/x [tigris042:1] tigris07", "/lustre/host1/x [host1-042:1] host1-07"),
        ("From: Marta Kowal <mk@uni.edu> Marta", "From: anon1 <mail1@site.example> anon2"),
        ("[node9:1] node10 [gpu01:1] gpu02ib", "[host1-9:1] host1-10 [host2-01:1] host2-02ib"),
        ("[a01:1] on an A40", "[host1-01:1] on an A40"),
        ("SLURM_NODELIST=n[1-999]c[1-999]s[1-999]", "SLURM_NODELIST=host1-[1-999]c[1-999]s[1-999]"),
        (
            "[c001:1] c123456789012345678901234567890e",
            "[host1-001:1] c123456789012345678901234567890e",
        ),
        ("password:   s3cr3t;x MYSQL_PWD=abcd,B=1", "password:   token1 MYSQL_PWD=token2,B=1"),
        ("srun -w n1 -n1", "srun -w host1-1 -n1"),
        ("[x1000c0s1b0n0:7] x1000c0s[1-3]b0n0", "[host1-1000c0s1b0n0:7] host1-1000c0s[1-3]b0n0"),
        ("[ip-10-0-1-23:7] ", "[host1:7] "),
        ("see gate.hpc.uni.edu or uni.edu", "see host1.site1.example or site2.example"),
        ("inet 10.1.2.3/24 ib0-10.1.2.3 8.8.8.8:53", "inet address1/24 ib0-address1 address2:53"),
        ("dgid=fe80::1:2: gid ::ffff:172.16.0.9", "dgid=address1: gid ::ffff:address2"),
        ("0002:c903:00a1:b2c3 is 0x0002c90300a1b2c3", "guid1 is guid1"),
        ("link/ether 52:54:00:12:34:56", "link/ether guid1"),
        ("A_KEY='two words' -genv MY_TOKEN abcd", "A_KEY='token1' -genv MY_TOKEN token2"),
        ("https://me:hunter22@localhost hunter22", "https://me:token1@localhost token1"),
        ("-----BEGIN PRIVATE KEY-----\nab\n-----END PRIVATE KEY-----\nx", "token1\n\n\nx"),
    ],
)
def test_what_is_replaced(text, expected):
    assert redacted(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "cuda/10.1.243.0 gcc-10.2.0.1 OFED 23.10.1.1 libmpi.so.40.30.4.1",
        "CRAY MPICH version 8.1.25.17",
        "0x00002b9e5303e160 0xffffffff81000000 0000:3b:00.0 12:34:56 127.0.0.1 255.255.255.0",
        "libfabric:2711::efa:mr:efa_mr_reg():254<warn> efa_cmd_reg_mr: Invalid argument(22)",
        "vm.max_map_count process_vm_readv qkey=0x1ee7a330 UCX_IB_PKEY=0x8001",
        "killed by user request; cannot connect to remote FIFO; Munge credential: expired",
        "/work/openmpi-4.1.4/lib https://www.open-mpi.org/faq make.inc.in a.b.pl",
        "in ibv_create_cq@plt () pthread_cond_wait@GLIBC_2.3.2 hdf5@develop",
        "eth0@if12: git@github.com:a",
        "from float32 on gfx906 /proc/sys/user/max_user_namespaces numpy.add.at",
        "nvidia-curand-cu12==10.3.2.106 cray-libsci 23.12.5.1 spectrum_mpi/10.4.0.3",
        "Invalid job credential: Rewound TOKENIZERS_PARALLELISM=false max_tokens=4096",
        "mask 0x5555555555555555 count=1234567812345678 fe80::/64",
        "FI_PSM3_UUID=00FF007F-0000-0000-0000-00FF00FF00FF",
    ],
)
def test_what_stays(text):
    assert redacted(text) == text


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.name)
def test_a_real_log_keeps_its_verdict(tmp_path, log):
    (tmp_path / "job.log").write_text(redacted(log.read_text()))
    before, after = (mpidoctor.explain(path).findings for path in (log, tmp_path / "job.log"))
    assert [(x.cause, x.confidence) for x in after] == [(x.cause, x.confidence) for x in before]


@pytest.mark.parametrize("user", ["read", "memory", "ucx", "ok", "max"])
def test_a_user_named_like_a_word_does_not_change_the_verdict(tmp_path, user):
    inputs = [*LOGS[:2], RECORDS / "1-run-open-files-limit"]
    outputs = report(tmp_path, *inputs, env={**os.environ, "USER": user})
    assert verdict(mpidoctor.explain(outputs["bundle"])) == verdict(mpidoctor.explain(*inputs))


def test_a_record_knows_its_names_in_another_shell(tmp_path):
    names = {"USER": "zwhitlock", "SLURM_JOB_ACCOUNT": "qcd771", "SLURM_CLUSTER_NAME": "zenith"}
    job = ["sh", "-c", "echo $USER $SLURM_JOB_ACCOUNT $SLURM_CLUSTER_NAME; exit 1"]
    support.mpidoctor("run", "--out", tmp_path / "r", "--", *job, env={**os.environ, **names})
    for path in report(tmp_path, tmp_path / "r").values():
        assert [name for name in names.values() if name in text_of(path)] == []


def test_nodes_that_only_slurms_variables_name_are_replaced(tmp_path):
    lists = {"STEP_NODELIST": "zeta[01-02],kappa7", "JOB_NODELIST_HET_GROUP_1": "bigmem[07-09]"}
    watch = sized.node(sized.sample(20), sized.sample(20), name="zeta01", slurm=lists)
    sized.save(sized.record(watch), tmp_path / "r")
    for path in report(tmp_path, tmp_path / "r").values():
        assert [name for name in ("zeta0", "kappa7", "bigmem") if name in text_of(path)] == []


def test_the_originals_never_get_into_a_later_report(tmp_path):
    (tmp_path / "job.log").write_text(LOG)
    for _ in range(2):
        done = support.mpidoctor("report", ".", "--markdown", "t.md", "--bundle", "b", cwd=tmp_path)
        assert done.returncode == 1, done.stderr
    assert list(read_bundle(str(tmp_path / "b")).logs) == ["job.log"]
    assert support.mpidoctor("report", tmp_path / "t.md.aliases.json").returncode == 2


def test_a_redacted_bundle_keeps_its_aliases(planted, tmp_path):
    first = planted[1]["bundle"]
    again = report(tmp_path, first)["bundle"]
    assert mpidoctor.explain(again).findings[0].nodes == mpidoctor.explain(first).findings[0].nodes
