"""The transport that `run` states, and jobs that fall back to TCP while rxe0 is up."""

import json

import pytest

from tests.facilities.two_nodes import STACKS, on_two_nodes
from tests.lab import faults
from tests.support import explained, found

# With shared memory off, one node's ranks use the network.
OPENMPI = "mpirun -np 2 --oversubscribe --mca btl ^sm -x UCX_TLS=^sm"
MVAPICH = "mpiexec -np 2 -genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS ^sm"


@pytest.mark.parametrize("name", STACKS)
def test_tcp_between_nodes_is_stated_however_short_the_job(tcp_stacks, tmp_path, name):
    # Over libfabric no thread holds a rank at its end, so it must last until the first sample.
    jobs = {"short": "8 1" if name == "mpich-ofi" else "8", "long": "1000000 1"}
    run = "mpidoctor run --timeout 20 --out"
    lines = (f"{run} {out} -- {tcp_stacks[name].job(arguments=jobs[out])}" for out in jobs)
    done = on_two_nodes("\n".join(lines), tmp_path)
    assert (done.stdout.count("connected"), done.stderr.count("Transport: TCP")) == (2, 2), done
    result = explained(tmp_path / "long")
    assert (result["transport"], found(result)) == ("tcp", [])


@pytest.fixture
def watched(guest, guest_dir):
    def run(stack, launcher, prelude="", **fault):
        job = f"{launcher} {stack.build('ring')} 4000000"
        script = f"{stack.environment}{prelude}\nmpidoctor run --out record -- {job}"
        done = guest.run(script, **fault)
        assert done.returncode == 0, done.stderr
        return explained(guest_dir / "record")

    return run


def slow_transport(result):
    (finding,) = result["findings"]
    assert (result["transport"], found(result)[0][0]) == ("tcp", "slow-transport")
    return finding


@pytest.mark.reproduces("slow-transport")
@pytest.mark.long
def test_open_mpi_passes_ucx_over_between_guests_and_the_remedy_brings_it_back(two_guests, roce):
    stack, folder = roce["openmpi5"].stack, two_guests.node01.new_folder("test")

    def run(job, out):
        done = two_guests.run(f"{stack.environment}mpidoctor run --out {out} -- {job}", folder)
        assert done.returncode == 0, done.stderr
        return explained(folder / out)

    job = f"{stack.prefix}/bin/mpirun -H node01,node02 {stack.build('ring')} 4000000"
    finding = slow_transport(run(job, "slow"))
    assert ("ucx PML withdraws" in finding["summary"], finding["nodes"]) == (True, "node[01-02]")
    cured = run(finding["remedies"][0]["command"], "cured")
    assert (cured["transport"], found(cured)) == ("rdma", [])


@pytest.mark.long
def test_a_settings_file_is_named_by_the_mpi_trial_and_can_be_overridden(guest, guest_dir, ompi5):
    (guest_dir / "site.conf").write_text("pml = ^ucx\n")

    def check(options):
        command = f"mpidoctor check --mpi --json --timeout 200 -- {OPENMPI} {options}"
        site = "export OMPI_MCA_mca_base_param_files=$PWD/site.conf\n"
        return json.loads(guest.run(ompi5.environment + site + command).stdout)

    (finding,) = check("")["findings"]
    assert (finding["cause"], finding["confidence"]) == ("slow-transport", "confirmed")
    assert "site.conf sets pml = ^ucx" in finding["summary"]
    cured = check(" ".join(f"-x {x}={y}" for x, y in finding["remedies"][0]["settings"].items()))
    assert found(cured) == []
    assert any("went over RDMA" in note["text"] for note in cured["notes"])


@pytest.mark.long
def test_a_device_that_cannot_be_opened(watched, mvapich):
    finding = slow_transport(watched(mvapich, MVAPICH, **faults.NO_PERMISSION))
    assert "cannot open /dev/infiniband/uverbs0" in finding["summary"]
    assert finding["remedies"][0]["command"].startswith(faults.NO_PERMISSION["after"][:-1])


@pytest.mark.long
def test_a_libfabric_without_its_verbs_provider(watched, impi):
    plugins = f"{impi.variables['FI_PROVIDER_PATH']}/lib{{tcp,rxm}}-fi.so"
    prelude = f"ln -s {plugins} .; unset FI_PROVIDER; export FI_PROVIDER_PATH=$PWD"
    finding = slow_transport(watched(impi, impi.launcher, prelude=prelude))
    assert "has no verbs provider" in finding["summary"]


@pytest.mark.long
def test_a_script_that_asks_for_tcp_is_not_reported(watched, mvapich, guest_dir):
    (guest_dir / "wrapper").write_text('export UCX_TLS=tcp,self\nexec "$@"\n')
    result = watched(mvapich, f"{MVAPICH} sh wrapper")
    assert (result["transport"], found(result)) == ("tcp", [])
