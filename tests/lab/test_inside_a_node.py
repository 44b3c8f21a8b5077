"""Real faults between the ranks of a node, and in their choice of components, with look-alikes."""

import json
import shlex

import pytest

from tests.facilities.two_nodes import on_two_nodes
from tests.support import explained, found

MPICH_UCX = "mpiexec.mpich -np 2"
OPEN_MPI = "mpirun.openmpi -np 2 --oversubscribe --mca pml ob1 --mca btl vader,self"
# The namespaces' root may read any process. An ordinary user may not.
WITHOUT_PRIVILEGE = "setpriv --bounding-set=-all --inh-caps=-all"
# A PCI bus with only a bridge on it, so that the verdict is the same on a machine with a GPU.
NO_GPU = """mount -t tmpfs none /sys/bus; bridge=/sys/bus/pci/devices/0000:00:00.0
    mkdir -p $bridge; echo 0x060000 >$bridge/class; echo 0x8086 >$bridge/vendor"""


@pytest.fixture
def watched(tmp_path):
    def run(job, before="", out="record"):
        script = f"{before}\nmpidoctor run --timeout 30 --out {out} -- {job}"
        return on_two_nodes(script, tmp_path).stdout, explained(tmp_path / out)

    return run


def first_settings(result):
    """The export line for the first remedy that is a setting."""
    settings = next(x["settings"] for x in result["findings"][0]["remedies"] if x["settings"])
    return shlex.join(["export", *(f"{name}={value}" for name, value in settings.items())])


def assert_clean(outcome, sign):
    printed, result = outcome
    assert (sign in printed, found(result)) == (True, [])


@pytest.mark.reproduces("cma-denied")
def test_ranks_that_may_not_be_read(watched, tcp_stacks):
    job = f"{MPICH_UCX} {WITHOUT_PRIVILEGE} {tcp_stacks['mpich-ucx'].build('buffers')} private"
    _, result = watched(job)
    assert found(result) == [("cma-denied", "likely")]
    assert_clean(watched(job, first_settings(result), "cured"), "delivered")


@pytest.mark.reproduces("bad-buffer")
@pytest.mark.parametrize(
    ("stack", "launcher", "state"),
    [("openmpi4", OPEN_MPI, "short"), ("mpich-ucx", MPICH_UCX, "read-only")],
    ids=["short-send", "read-only-receive"],
)
def test_a_buffer_that_the_kernel_refuses(watched, tcp_stacks, stack, launcher, state):
    _, result = watched(f"{launcher} {tcp_stacks[stack].build('buffers')} {state}", NO_GPU)
    assert found(result)[0] == ("bad-buffer", "likely")


def test_a_read_only_buffer_may_be_sent(watched, tcp_stacks):
    job = f"{OPEN_MPI} {tcp_stacks['openmpi4'].build('buffers')} constant"
    assert_clean(watched(job, NO_GPU), "delivered")


@pytest.mark.reproduces("hugepage-shortage")
@pytest.mark.parametrize("kind", ["SYSV", "POSIX"])
def test_huge_pages_that_are_demanded_and_refused(watched, tcp_stacks, kind):
    # With a shorter queue UCX would not ask the kernel. This user gets no huge pages from it.
    demand = f"export UCX_MM_FIFO_SIZE=16384 UCX_{kind}_HUGETLB_MODE=y"
    job = f"{MPICH_UCX} {tcp_stacks['mpich-ucx'].build('ring')} 10"
    _, result = watched(job, demand)
    assert found(result) == [("hugepage-shortage", "likely")]
    assert_clean(watched(job, f"{demand}; {first_settings(result)}", "cured"), "connected")


def over_libfabric(stack, provider, rank=""):
    launcher = stack.launcher.replace("-hosts node01,node02", "-np 2")
    launcher = launcher.replace("FI_PROVIDER tcp", f"FI_PROVIDER {provider}")
    return f"{launcher} {rank} {stack.build('ring')} 10"


@pytest.mark.reproduces("shm-name-collision")
def test_ranks_with_the_same_process_id(watched, tcp_stacks):
    stack, settings = tcp_stacks["mpich-ofi"], "export FI_LOG_LEVEL=warn MPIR_CVAR_NOLOCAL=1"
    _, result = watched(over_libfabric(stack, "shm", "unshare -pf --mount-proc"), settings)
    assert found(result)[0] == ("shm-name-collision", "likely")
    assert "one PID namespace" in result["findings"][0]["remedies"][0]["text"]
    assert_clean(watched(over_libfabric(stack, "shm", "unshare -m"), settings, "one"), "connected")


@pytest.mark.reproduces("wrong-provider")
def test_a_provider_of_another_cluster(watched, tcp_stacks):
    _, result = watched(over_libfabric(tcp_stacks["mpich-ofi"], "gni"))
    # It is confirmed only if the watcher saw the ranks' libraries before they ended.
    assert found(result)[0] in [("wrong-provider", "likely"), ("wrong-provider", "confirmed")]
    job = over_libfabric(tcp_stacks["mpich-ofi"], "gni,tcp")
    assert_clean(watched(job, out="either"), "connected")


def site_files(**pmls):
    """Shell code that gives each node a settings file of its own for Open MPI 4."""
    lines = r"pml = {}\npml_ucx_tls = any\npml_ucx_devices = any\n"
    write = "mount -t tmpfs none /etc/openmpi; printf '{}' >/etc/openmpi/openmpi-mca-params.conf"
    return "".join(f'on {x} "{write.format(lines.format(pml))}"\n' for x, pml in pmls.items())


@pytest.mark.reproduces("component-conflict")
def test_nodes_whose_files_choose_different_layers(watched, tcp_stacks, tmp_path):
    launcher = "mpirun.openmpi -H node01,node02 --bind-to none -x UCX_TLS=tcp,self"
    job = f"{launcher} {tcp_stacks['openmpi4'].build('ring')} 10"
    files = site_files(node01="ucx", node02="ob1")
    _, result = watched(job, f"{files}mpidoctor check --json --no-paths -- {job} >check.json")
    assert found(result)[0] == ("component-conflict", "confirmed")
    assert "pml = ob1 from /etc/openmpi/" in result["findings"][0]["summary"]
    checked = json.loads((tmp_path / "check.json").read_text())
    assert found(checked) == [("component-conflict", "likely")]
    assert_clean(watched(job, files + first_settings(result), "cured"), "connected")
