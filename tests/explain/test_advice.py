"""Which remedies a job is given, in which order, and how they are written."""

import io
import json
import re
import subprocess

import pytest

from mpidoctor import MpidoctorError, explain_text
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.diagnose.advice import Adviser
from mpidoctor.diagnose.next_step import next_step
from mpidoctor.knowledge.conditions import Situation, describe
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.launchers.typed_command import read_typed_command
from mpidoctor.logs.reader import LogReader
from mpidoctor.record.case import Case
from mpidoctor.record.log import LogEvidence
from tests.support import LOGS, ROOT, explained, mpidoctor

NO_MEMLOCK = "ib_md.c:293 UCX ERROR ibv_reg_mr(address=0x7f00, length=65536, access=0xf) failed: "
NO_MEMLOCK += "Cannot allocate memory\n"
NO_PROVIDER = "MPIDI_OFI_mpi_init_hook(986): OFI addrinfo() failed (ofi_init.c:986:"
NO_PROVIDER += "MPIDI_OFI_mpi_init_hook:No data available)\n"
SITE_CAUSE = """[[cause]]
id = "site-switch"
title = "Our switch"
what = "It is old."
signs = "Tuesdays."
checks = ["Ask."]
source = "us"
[[cause.remedy]]
text = "Use TCP."
who = "user"
cost = "Slow."
set = { UCX_TLS = "tcp,self" }
"""


def advice(cause, text="", command=None, **facts):
    knowledge = load_knowledge()
    reader = LogReader(knowledge)
    reader.read_stream("log", io.BytesIO(f"{command or ''}\n{text}\n".encode()))
    reader.evidence.launch_lines = [command] if command else []
    case = Case(log=reader.evidence, facts=facts, has_output=True)
    return Adviser(ParsedCase(case, knowledge)).remedies(knowledge.causes[cause])


def commands(remedies):
    return "\n".join(each.command or "" for each in remedies)


def setting(remedies, name, value):
    return next(each for each in remedies if each.settings.get(name) == value)


def filled(line, family, command, **settings):
    typed = read_typed_command(line, family, load_knowledge().launchers)
    return typed and typed.filled_into(command, settings)


def test_no_cause_has_a_remedy_twice_and_no_setting_is_left_to_fill_in():
    for cause in load_knowledge().causes.values():
        texts = [each.text for each in cause.remedy]
        assert len(set(texts)) == len(texts), cause.id
        values = " ".join(value for each in cause.remedy for value in each.set.values())
        assert not re.search(r"\b(INTERFACE|INDEX|COUNT|FOLDER|NAME)\b|[$<]", values), cause.id


def test_every_scope_is_in_words():
    knowledge = load_knowledge()
    for remedy in (each for cause in knowledge.causes.values() for each in cause.remedy):
        scope = describe(remedy.when, knowledge)
        assert not re.search(r"[=<>~^]|\bnot\b|\buses\b", scope), scope
    assert describe(["uses slurm", "launcher == srun"], knowledge) == "srun"
    words = describe(["uses mpich", "not uses intelmpi", "mpich >= 4.1"], knowledge)
    assert words == "MPICH 4.1 or later, except Intel MPI"


@pytest.mark.parametrize(
    ("line", "wanted", "unwanted"),
    [
        ("ERROR in btl_tcp_endpoint.c: something new failed", "OMPI_MCA_btl_tcp", "NCCL|I_MPI"),
        ("n1:7 [0] NCCL WARN something new failed", "NCCL_SOCKET_IFNAME", "OMPI|UCX|FI_|I_MPI"),
        ("[proxy:0:1@n2] HYDU_new_thing failed", "-iface", "OMPI_MCA_btl|NCCL"),
    ],
)
def test_the_stack_is_inferred_from_lines_that_no_signature_knows(line, wanted, unwanted):
    text = commands(advice("wrong-interface", line))
    assert wanted in text
    assert not re.search(unwanted, text)


def test_without_any_sign_of_a_stack_each_remedy_says_what_it_is_for():
    scopes = {each.applies_to for each in advice("wrong-interface")}
    assert {"Open MPI", "NCCL", "UCX", "Intel MPI"} <= scopes


def test_a_component_tells_of_the_version():
    old, new = (Situation(load_knowledge(), {}, {}, [component]) for component in ("orte", "prrte"))
    asked = ("openmpi < 5", "openmpi >= 5", "openmpi >= 4")
    assert [old.judge(each) for each in asked] == [True, False, None]
    assert [new.judge(each) for each in asked] == [False, True, True]
    assert "smsc" not in commands(advice("cma-denied", "ORTE_ERROR_LOG: Error in file x.c"))


@pytest.mark.parametrize(
    ("cause", "line", "first"),
    [
        ("remote-start", "ERROR: Host key verification failed.", "ssh-keyscan"),
        ("remote-start", "ERROR: bash: orted: command not found", "command -v orted"),
        ("file-locking", "ERROR: H5FD__sec2_lock(): unable to lock file", "HDF5_USE_FILE_LOCKING"),
        ("stack-limit", "FATAL: overflow; raise OMP_STACKSIZE", "OMP_STACKSIZE"),
        ("stack-limit", "FATAL: overflow", "ulimit -s"),
    ],
)
def test_what_the_lines_name_comes_first(cause, line, first):
    assert first in advice(cause, line)[0].command


def test_a_remedy_for_one_message_needs_that_message():
    command = "mpirun --oversubscribe -n 2 ./app"
    assert "as-root" not in commands(advice("launcher-usage", "", command))
    (first, *_) = advice("launcher-usage", "ERROR: an attempt to run as root", command)
    assert first.command == "mpirun --allow-run-as-root --oversubscribe -n 2 ./app"


def test_forms_for_other_releases_do_not_fill_the_first_places():
    remedies = advice("regcache-growth", NO_MEMLOCK)
    assert "UCX_IB_" not in commands(remedies[:3])
    assert "UCX_IB_REG_METHODS" in commands(remedies)


@pytest.mark.parametrize("provider", ["efa", "cxi", "opx"])
def test_the_provider_that_the_lines_name_is_advised(provider):
    remedies = advice("wrong-provider", f"ERROR: libfabric:12:{provider}:core: open failed")
    assert f"FI_PROVIDER={provider}" in commands(remedies[:3])
    assert "FI_PROVIDER=verbs" not in commands(remedies)


def test_a_setting_brings_what_it_needs_on_this_stack():
    ucx = setting(advice("memlock-limit", NO_MEMLOCK, openmpi="5.0"), "UCX_TLS", "self,sm,tcp")
    assert ucx.settings["OMPI_MCA_opal_common_ucx_devices"] == "any"
    ucx = setting(advice("memlock-limit", NO_MEMLOCK, mpich="4.2"), "UCX_TLS", "self,sm,tcp")
    assert ucx.settings == {"UCX_TLS": "self,sm,tcp"}
    intel = setting(advice("wrong-provider", NO_PROVIDER, intelmpi="2021.8"), "FI_PROVIDER", "tcp")
    assert intel.settings == {"FI_PROVIDER": "tcp", "I_MPI_OFI_PROVIDER": "tcp"}


@pytest.mark.parametrize(
    ("log", "change"),
    [
        (f"mpirun --mca pml ucx ./app\n{NO_MEMLOCK}", "UCX_TLS=self,sm,tcp"),
        (f"mpirun --mca pml ucx ./app\n{NO_MEMLOCK}", "UCX_TLS=^ib"),
        (f"mpirun --mca mtl ofi ./app\n{NO_MEMLOCK}", "FI_PROVIDER=tcp"),
        (f"export I_MPI_OFI_PROVIDER=mlx\n{NO_MEMLOCK}", "FI_PROVIDER=tcp"),
    ],
)
def test_a_trial_that_stops_the_job_by_itself_is_no_evidence(log, change):
    before, after = explain_text(log), explain_text(log, fails_with=[change])
    assert after.findings == before.findings
    assert any("says nothing of the cause" in note.text for note in after.notes)


def test_a_sound_trial_that_failed_is_not_advised_again():
    log = f"mpiexec -ppn 2 ./app\n{NO_MEMLOCK}"
    for tried, is_advised in ([], True), (["UCX_TLS=self,sm,tcp"], False):
        findings = explain_text(log, fails_with=tried).findings
        assert any("self,sm,tcp" in commands(each.remedies) for each in findings) == is_advised


@pytest.mark.parametrize(
    ("line", "family", "command", "settings", "expected"),
    [
        (
            "[me@n1 ~]$ mpirun -np 4 --mca pml ucx ./app 'a b' < in > out 2>&1",
            "openmpi",
            "mpirun --mca pml ob1 ...",
            {"OMPI_MCA_pml": "ob1"},
            "mpirun --mca pml ob1 -np 4 ./app 'a b' < in",
        ),
        (
            "+ srun --mpi=none -n4 ./app | tee log",
            "srun",
            "srun --mpi=pmi2 ...",
            {"SLURM_MPI_TYPE": "pmi2"},
            "srun --mpi=pmi2 -n4 ./app",
        ),
        (
            "A=1 srun --export=NONE ./app",
            "srun",
            "export A=2",
            {"A": "2"},
            "export A=2\nsrun --export=A ./app",
        ),
        (
            "mpiexec -genv A 1 -n 2 ./app",
            "hydra",
            "mpiexec -genv A 2 ...",
            {"A": "2"},
            "mpiexec -genv A 2 -n 2 ./app",
        ),
        ("mpirun -np 2 ./app", None, "... valgrind PROGRAM", {}, "mpirun -np 2 valgrind ./app"),
        ("srun -n 2 ./app", "srun", "sbatch --exclusive ...", {}, "sbatch --exclusive ..."),
    ],
)
def test_advice_is_written_with_the_users_command(line, family, command, settings, expected):
    assert filled(line, family, command, **settings) == expected


@pytest.mark.parametrize(
    "line",
    [
        "srun -n $N ./app",
        "srun ./app `touch x`",
        'srun ./app "$(touch x)"',
        "srun ./app *.in",
        "srun ./app 'open",
        "srun --site-option 3 ./app",
        "srun -n 1 ./a : -n 1 ./b",
        "srun ./app --password hunter2hunter2",
        "srun -n 4",
        "srun ./app << END",
    ],
)
def test_a_command_that_is_in_doubt_is_not_repeated(line):
    assert filled(line, "srun", "srun --overcommit ...") is None


def test_a_repeated_command_gives_the_shell_the_same_words():
    line = filled("srun ./app '; touch x' '$(id)' '\x1b[2J'; reboot", "srun", "srun -O ...")
    assert line.isprintable()
    script = 'srun() { printf "%s\\n" "$@"; }; ' + line
    words = subprocess.check_output(["sh", "-c", script], text=True).splitlines()
    assert words == ["-O", "./app", "; touch x", "$(id)", "\x1b[2J"]


def test_the_next_step_has_the_command_of_the_log_unless_there_are_several():
    diagnosis, knowledge = explain_text(NO_MEMLOCK), load_knowledge()
    endings = []
    for lines in (["$ srun -n 2 ./app"], ["srun -n 2 ./app", "srun -n 2 ./other"]):
        case = Case(log=LogEvidence(launch_lines=lines))
        endings.append(next_step(diagnosis, case, [], knowledge).commands[0].partition(" -- ")[2])
    assert endings == ["srun -n 2 ./app", "LAUNCHER ARGS PROGRAM"]


def test_a_record_gives_its_command_and_one_remedy_for_the_soft_limit():
    remedies = explained(ROOT / "tests/records/1-run-open-files-limit")["findings"][0]["remedies"]
    (raising,) = [each for each in remedies if each["text"].startswith("Raise the soft")]
    assert not any(each["settings"] == raising["settings"] for each in remedies if each != raising)
    assert raising["settings"] == {"ULIMIT_N": "65536"}
    assert not re.search(r"\.\.\.|PROGRAM", raising["command"])


@pytest.mark.parametrize("log", LOGS[:2], ids=lambda path: path.name)
def test_the_terminal_shows_the_first_remedies_of_the_json(log):
    shown = " ".join(mpidoctor("explain", "--all", log).stdout.split())
    remedies = json.loads(mpidoctor("explain", "--json", log).stdout)["findings"][0]["remedies"]
    places = [shown.find(each["text"]) for each in remedies]
    count = sum(place >= 0 for place in places)
    assert count and places[:count] == sorted(place for place in places if place >= 0)


def test_a_sites_remedies_get_companions_and_may_use_or_replace_groups(tmp_path, monkeypatch):
    monkeypatch.setenv("MPIDOCTOR_KNOWLEDGE", str(tmp_path))
    site = tmp_path / "site.toml"
    site.write_text(SITE_CAUSE + '[[cause.remedy]]\ngroup = "tcp-fallback"\n')
    own, *shared = advice("site-switch", openmpi="5.0")
    assert own.settings["OMPI_MCA_opal_common_ucx_tls"] == "any"
    assert shared and all(each.leaves_fast_network for each in shared)
    remedy = '{ text = "Ask us.", who = "user", cost = "None." }'
    site.write_text(f'[[remedy_group]]\nid = "tcp-fallback"\nremedy = [{remedy}]\n')
    assert "Ask us." in [each.text for each in advice("memlock-limit")]
    site.write_text(SITE_CAUSE + '[[cause.remedy]]\ngroup = "none"\n')
    with pytest.raises(MpidoctorError, match=r"site.toml: cause 'site-switch': unknown remedy_"):
        load_knowledge()
