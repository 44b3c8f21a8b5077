"""Jobs that do not start on two nodes: the finding, and that its remedy makes the job run."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.facilities import programs
from tests.facilities.guest import lab_part
from tests.facilities.two_nodes import FAULTS, on_two_nodes
from tests.support import MPIDOCTOR, ROOT, explained, found

# One of each: both MPICHs have Hydra.
LAUNCHERS = ("openmpi4", "openmpi5", "mpich-ofi")
OPEN_MPI = LAUNCHERS[:2]
# Hydra waits for ever for a rank that never comes, so such a job is ended after these seconds.
HYDRA_HANGS = 5
# Prints the command of the first remedy that has the given word in it.
_PICK = """import json, sys
remedies = json.load(open("verdict.json"))["findings"][0]["remedies"]
print(next(each["command"] for each in remedies if sys.argv[1] in (each["command"] or "")))"""


@pytest.fixture
def logins():
    return f". {ROOT}/lab/ssh-logins {lab_part('sshd')}\n"


class Outcome:
    """`verb` on a job under a fault; then the remedy that has `word`, typed as shown."""

    def __init__(self, folder, fault, verb, job, word=None, then=""):
        script = f"{fault}\n"
        if verb == "check":
            script += f"mpidoctor check --json --out record -- {job} >verdict.json\n"
        else:
            script += f"mpidoctor {verb} --out record -- {job} >/dev/null\n"
            script += "mpidoctor explain --json record >verdict.json\n"
        if word:
            script += f'eval "$({shlex.join([MPIDOCTOR[0], "-c", _PICK, word])})"\n'
        done = on_two_nodes(script + then, folder)
        text = (folder / "verdict.json").read_text()
        assert text, done.stderr
        self.verdict, self.after, self.errors = json.loads(text), done.stdout, done.stderr

    @property
    def remedies(self):
        return self.verdict["findings"][0]["remedies"]

    def confirms(self, cause, nodes=None):
        assert found(self.verdict) == [(cause, "confirmed")], self.errors
        finding = self.verdict["findings"][0]
        assert nodes is None or finding["nodes"] == nodes
        return finding["summary"]

    def assert_cured(self, sign="connected"):
        assert sign in self.after, self.errors


def fixed(folder, fault, job, timeout=60):
    """The result of `fix`, whose command must have worked when typed."""
    cure = "import json; print(json.load(open('fix.json'))['command'] or '')"
    script = f"{fault}\nmpidoctor fix --yes --json --timeout {timeout} --out record -- {job}"
    done = on_two_nodes(f'{script} >fix.json; eval "$({MPIDOCTOR[0]} -c "{cure}")"', folder)
    result = json.loads((folder / "fix.json").read_text())
    assert ("connected" in done.stdout) == (result["outcome"] == "fixed"), done.stderr
    return result


def removed_from_second(path):
    """node02 gets a layer of its own over the file's folder, which node01 does not see."""
    layers = f"lowerdir={path.parent},upperdir=/run/up,workdir=/run/work"
    mount = f"mkdir /run/up /run/work; mount -t overlay none {path.parent} -o {layers}"
    return f"on node02 '{mount} && rm {path}'\n"


def copied_to_second(path, folder):
    return f"on node02 'install -m 755 /dev/stdin {folder}/{path.name}' <{path}\n"


@pytest.mark.reproduces("remote-start")
@pytest.mark.parametrize(("name", "verb"), [("openmpi4", "run"), ("mpich-ofi", "check")])
def test_a_key_that_is_not_accepted(tcp_stacks, logins, tmp_path, name, verb):
    job = tcp_stacks[name].job()
    # What ssh-copy-id would do, had the account a password.
    cure = f"cp ~/.ssh/id_ed25519.pub /run/remote/authorized_keys; {job}"
    outcome = Outcome(tmp_path, f"{logins}: >/run/remote/authorized_keys", verb, job, then=cure)
    assert "accepts none of your keys" in outcome.confirms("remote-start", "node02")
    assert outcome.remedies[0]["command"] == "ssh-copy-id node02"
    outcome.assert_cured()


def test_an_unknown_host_key(tcp_stacks, logins, tmp_path):
    job = tcp_stacks["openmpi5"].job()
    outcome = Outcome(tmp_path, f"{logins}rm ~/.ssh/known_hosts", "check", job, "accept-new", job)
    assert "host key" in outcome.confirms("remote-start", "node02")
    assert outcome.verdict["job_failed"]
    assert found(explained(tmp_path / "record")) == found(outcome.verdict)
    outcome.assert_cured()


def test_looking_adds_no_host_key(tcp_stacks, logins, tmp_path):
    look = """from mpidoctor.knowledge.loader import load_launchers
from mpidoctor.launchers.command_line import read_command_line
from mpidoctor.supervise.start.reach import reach_nodes
import sys
line = read_command_line(sys.argv[1:], load_launchers(), needs_program=True)
print([(x.node, x.login, x.has_failed) for x in reach_nodes(line, line.hosts, "")])"""
    script = f"""{logins}: >~/.ssh/known_hosts
        echo StrictHostKeyChecking accept-new >>~/.ssh/config
        {MPIDOCTOR[0]} -c {shlex.quote(look)} {tcp_stacks["openmpi4"].job()}
        cat ~/.ssh/known_hosts"""
    done = on_two_nodes(script, tmp_path)
    assert done.stdout == "[('node02', 'ok', False)]\n", done.stderr


@pytest.mark.parametrize(
    ("name", "verb", "part", "daemon"),
    [
        ("openmpi5", "run", "stacks/ompi5", "prted"),
        ("mpich-ofi", "check", "stacks/mpich", "hydra_pmi_proxy"),
    ],
)
def test_a_daemon_that_the_second_node_lacks(tcp_stacks, tmp_path, name, verb, part, daemon):
    path, job = lab_part(part) / "bin" / daemon, tcp_stacks[name].job()
    cure = copied_to_second(path, path.parent) + job
    outcome = Outcome(tmp_path, removed_from_second(path), verb, job, then=cure)
    assert str(path) in outcome.confirms("remote-start", "node02")
    assert "on node02 at the same path as on the submitting machine" in outcome.remedies[0]["text"]
    outcome.assert_cured()


def test_a_daemon_off_the_remote_path_is_cured_by_a_prefix(tcp_stacks, logins, tmp_path):
    fault = f"{logins}echo PATH=/nowhere >/run/remote/.bashrc"
    outcome = Outcome(tmp_path, fault, "run", tcp_stacks["openmpi4"].job(), "--prefix /")
    assert "orted" in outcome.confirms("remote-start", "node02")
    outcome.assert_cured()


def test_a_daemon_without_its_library(tcp_stacks, logins, tmp_path):
    path, job = Path("/usr/lib/x86_64-linux-gnu/libopen-rte.so.40"), tcp_stacks["openmpi4"].job()
    cure = copied_to_second(path, "/run/remote")
    cure += f"echo export LD_LIBRARY_PATH=/run/remote >/run/remote/.bashrc; {job}"
    outcome = Outcome(tmp_path, removed_from_second(path) + logins, "check", job, then=cure)
    assert f"submitting machine has {path}" in outcome.confirms("remote-start", "node02")
    # The node has the launcher's installation, but --prefix would not bring the library.
    assert outcome.remedies[0]["text"].startswith(f"Copy {path.name} to node02")
    outcome.assert_cured()


@pytest.mark.reproduces("host-unresolved")
@pytest.mark.parametrize("name", LAUNCHERS)
def test_a_name_that_does_not_resolve(tcp_stacks, logins, tmp_path, name):
    job = tcp_stacks[name].job()
    fault = f"{logins}grep -v node02 /run/hosts >hosts; mount --bind hosts /etc/hosts"
    cure = f"echo '198.51.100.2 node02' >>/etc/hosts; {job}"
    outcome = Outcome(tmp_path, fault, "check", job, then=cure)
    outcome.confirms("host-unresolved", "node02")
    outcome.assert_cured()


LOOPBACK = "echo 127.0.1.1 node01 node02 >hosts; on node02 mount --bind hosts /etc/hosts\n"


def test_a_name_that_is_loopback_on_the_second_node(tcp_stacks, tmp_path):
    outcome = Outcome(tmp_path, LOOPBACK, "check", tcp_stacks["mpich-ofi"].job(), "-localhost")
    assert "loopback" in outcome.confirms("host-unresolved", "node02")
    outcome.assert_cured()


def test_a_bad_name_is_found_while_the_launchers_port_stays_taken(tcp_stacks, tmp_path):
    # The first node's proxy, which inherits Hydra's socket, neither reports nor ends.
    stuck = "printf '#!/bin/sh\\nexec sleep 100' >stuck; chmod +x stuck\n"
    stuck += f"mount --bind stuck {lab_part('stacks/mpich')}/bin/hydra_pmi_proxy"
    outcome = Outcome(tmp_path, LOOPBACK + stuck, "check", tcp_stacks["mpich-ofi"].job())
    assert "loopback" in outcome.confirms("host-unresolved", "node02")
    assert "-localhost 198.51.100.1" in outcome.remedies[0]["command"]


@pytest.mark.parametrize("name", LAUNCHERS)
def test_a_blocked_port_back(tcp_stacks, tmp_path, name):
    job = tcp_stacks[name].job()
    # With Linux's own patience, the launcher would wait for two minutes.
    fault = FAULTS["launcher-port"] + "on node02 sysctl -qw net.ipv4.tcp_syn_retries=6"
    outcome = Outcome(tmp_path, fault, "check", job, then=f"nft delete table ip f; {job}")
    assert "got no answer" in outcome.confirms("port-blocked", "node02")
    outcome.assert_cured()


def test_a_job_that_hangs_on_a_blocked_port_back(tcp_stacks, tmp_path):
    job = tcp_stacks["mpich-ofi"].job()
    outcome = Outcome(tmp_path, FAULTS["launcher-port"], f"run --timeout {HYDRA_HANGS}", job)
    outcome.confirms("port-blocked", "node02")


def test_an_open_range_for_the_launcher_is_no_blocked_port(tcp_stacks, logins, tmp_path):
    rule = FAULTS["launcher-port"].replace("iif != lo", "iif eth1 tcp dport != 50900-50999")
    # The daemon starts, and is then too slow for the check.
    slow = "printf '#!/bin/sh\\nsleep 4; exec /usr/bin/orted \"$@\"' >orted; chmod +x orted\n"
    slow += 'echo "PATH=$PWD:/usr/bin" >/run/remote/.bashrc\n'
    fault = f"{logins}{rule}{slow}export OMPI_MCA_oob_tcp_dynamic_ipv4_ports=50900-50999"
    outcome = Outcome(tmp_path, fault, "check", tcp_stacks["openmpi4"].job())
    assert found(outcome.verdict) == []
    assert sum(group["count"] for group in outcome.verdict["node_groups"]) == 2


def test_fix_stops_at_once_on_a_failed_login(tcp_stacks, logins, tmp_path):
    result = fixed(tmp_path, f"{logins}rm ~/.ssh/id_ed25519", tcp_stacks["openmpi4"].job())
    assert (found(result), result["trials"]) == ([("remote-start", "confirmed")], [])


@pytest.mark.reproduces("not-enough-slots")
@pytest.mark.parametrize("name", OPEN_MPI)
def test_too_few_slots(tcp_stacks, tmp_path, name):
    job = tcp_stacks[name].job().replace(" -H ", " -n 3 -H ")
    outcome = Outcome(tmp_path, "", "check", job, "--oversubscribe")
    assert "3 ranks, and the launcher counts 2 slots" in outcome.confirms("not-enough-slots")
    outcome.assert_cured("connected 3 ranks")


def test_fix_adds_slots(tcp_stacks, tmp_path):
    result = fixed(tmp_path, "", tcp_stacks["openmpi5"].job().replace(" -H ", " -n 3 -H "))
    assert found(result) == [("not-enough-slots", "confirmed")]
    assert (result["outcome"], len(result["trials"]), len(result["costs"])) == ("fixed", 1, 1)


@pytest.mark.parametrize(
    ("name", "binding"),
    [("openmpi4", "--cpu-set 510,511 --bind-to core"), ("openmpi5", "--map-by slot:pe=512")],
)
def test_fix_lifts_a_refused_binding(tcp_stacks, tmp_path, name, binding):
    result = fixed(
        tmp_path, "", tcp_stacks[name].job().replace("--bind-to none", f"-n 2 {binding}")
    )
    assert found(result) == [("cpu-binding", "confirmed")]
    assert (result["outcome"], len(result["trials"])) == ("fixed", 1)


@pytest.mark.reproduces("launcher-usage")
@pytest.mark.parametrize(
    ("name", "fault", "option", "sign"),
    [
        ("openmpi4", "unset OMPI_ALLOW_RUN_AS_ROOT", "", "as root"),
        ("openmpi5", "", "--hostfile nodes.txt", "--hostfile nodes.txt"),
        ("mpich-ofi", "", "--oversubscribe {}", "--oversubscribe"),
    ],
)
def test_a_refused_command_line(tcp_stacks, tmp_path, name, fault, option, sign):
    stack = tcp_stacks[name]
    job = f"{stack.launcher} {option} {stack.build('ring')} 10"
    if "hostfile" in option:
        job = job.replace("-H node01,node02", "-n 1")
    outcome = Outcome(tmp_path, fault, "run", job, "ring")
    assert sign in outcome.confirms("launcher-usage")
    outcome.assert_cured()


@pytest.mark.reproduces("session-folder")
@pytest.mark.parametrize(("name", "verb"), [("openmpi4", "check"), ("openmpi5", "run")])
def test_a_tmpdir_that_cannot_be_made(tcp_stacks, tmp_path, name, verb):
    job = tcp_stacks[name].job()
    then = job if verb == "check" else ""
    outcome = Outcome(tmp_path, "export TMPDIR=/proc/job", verb, job, "TMPDIR=/tmp", then)
    outcome.confirms("session-folder")
    outcome.assert_cured()


@pytest.mark.parametrize("name", OPEN_MPI)
def test_fix_cures_a_long_tmpdir(tcp_stacks, tmp_path, name):
    # These releases keep no socket there, and fail only when their own files pass PATH_MAX.
    folder = ("/run" + f"/{'scratch-' * 25}" * 21)[:4080]
    result = fixed(tmp_path, f"export TMPDIR={folder}; mkdir -p $TMPDIR", tcp_stacks[name].job())
    assert found(result) == [("session-folder", "confirmed")]
    assert (result["changes"], len(result["trials"])) == (["TMPDIR=/tmp"], 1)


@pytest.mark.reproduces("program-not-found")
@pytest.mark.parametrize(
    ("name", "verb"),
    [("openmpi4", "run"), ("openmpi5", "check"), ("mpich-ofi", f"run --timeout {HYDRA_HANGS}")],
)
def test_a_program_that_only_the_first_node_has(tcp_stacks, tmp_path, name, verb):
    stack = tcp_stacks[name]
    copy, job = (
        f"cp {stack.build('ring')} /dev/shm/ring",
        stack.job().replace(str(stack.folder), "/dev/shm"),
    )
    outcome = Outcome(tmp_path, copy, verb, job, then=f"on node02 {copy}; {job}")
    assert "has it as /dev/shm/ring" in outcome.confirms("program-not-found", "node02")
    outcome.assert_cured()


def job_with_library(stack, folder):
    """A ring that needs libmesh.so, which it makes in `folder`/modules."""
    (folder / "modules").mkdir()
    library, ring = folder / "modules" / "libmesh.so", folder / "ring"
    subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", library], check=True)
    linking = [f"-L{library.parent}", "-Wl,--no-as-needed", "-lmesh"]
    programs.build("ring", folder, [*stack.compiler, *linking])
    return f"{stack.launcher} {ring} 10"


@pytest.mark.reproduces("library-not-found")
def test_a_library_path_that_ssh_does_not_pass_on(tcp_stacks, logins, tmp_path):
    job = job_with_library(tcp_stacks["openmpi4"], tmp_path)
    fault = f"{logins}export LD_LIBRARY_PATH=$PWD/modules"
    outcome = Outcome(tmp_path, fault, "run", job, "LD_LIBRARY_PATH")
    assert f"{tmp_path}/modules/libmesh.so" in outcome.confirms("library-not-found", "node02")
    outcome.assert_cured()


def test_fix_forwards_the_library_path(tcp_stacks, logins, tmp_path):
    job = job_with_library(tcp_stacks["openmpi5"], tmp_path)
    result = fixed(tmp_path, f"{logins}export LD_LIBRARY_PATH=$PWD/modules", job)
    assert result["changes"] == [f"LD_LIBRARY_PATH={tmp_path}/modules"]


def test_fix_stops_at_once_on_a_library_that_a_node_lacks(tcp_stacks, tmp_path):
    job = job_with_library(tcp_stacks["mpich-ucx"], tmp_path)
    fault = "export LD_LIBRARY_PATH=$PWD/modules; on node02 mount -t tmpfs none $PWD/modules"
    result = fixed(tmp_path, fault, job, timeout=HYDRA_HANGS)
    assert (found(result), result["trials"]) == ([("library-not-found", "confirmed")], [])
    assert "absent there" in result["findings"][0]["summary"]


def test_a_folder_without_locks(tcp_stacks, tmp_path):
    stack = tcp_stacks["mpich-ofi"]
    preload = programs.build("no_locks", tmp_path, ["gcc", "-shared", "-fPIC"])
    job = f"{stack.launcher} -genv LD_PRELOAD {preload} {stack.build('scattered')}"
    outcome = Outcome(tmp_path, "", "run", job, "ROMIO_HINTS", job)
    assert "ENOLCK" in outcome.confirms("file-locking", "node[01-02]")
    outcome.assert_cured("written")


@pytest.mark.reproduces("thread-support")
def test_a_component_without_threads(tcp_stacks, tmp_path):
    stack = tcp_stacks["openmpi4"]
    # On one node, since no other component of this release makes a window over TCP.
    job = f"mpirun.openmpi -H node02:2 --bind-to none --mca osc pt2pt {stack.build('threaded')}"
    outcome = Outcome(tmp_path, "", "run", job, "^pt2pt")
    outcome.confirms("thread-support")
    assert "threads work" in outcome.errors


def test_a_program_that_wrongly_blames_the_thread_level(tcp_stacks, tmp_path):
    stack = tcp_stacks["mpich-ofi"]
    blame = "'ERROR: MPI library does not support MPI_THREAD_MULTIPLE'"
    job = f"{stack.launcher} {stack.build('threaded')} {blame}"
    outcome = Outcome(tmp_path, "export MPICH_CC=gcc", "run", job)
    manifest = json.loads((tmp_path / "record" / "mpidoctor.json").read_text())
    assert manifest["start"]["threads"]["provided"] == "multiple"
    assert ("thread-support", "confirmed") not in found(outcome.verdict)
