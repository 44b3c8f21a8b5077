"""Run a job of a known footprint in the guest, with the kernel's own count of it."""

from typing import NamedTuple

from tests.support import explained

# Named as Slurm names them. The user may move processes from one step to the other.
JOB = "/sys/fs/cgroup/job_1"
CGROUPS = {
    "before": f"""echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        mkdir -p {JOB}/{{inner,outer}}; echo +memory >{JOB}/cgroup.subtree_control
        chmod 666 {JOB}/cgroup.procs {JOB}/inner/cgroup.procs
        echo $$ >{JOB}/outer/cgroup.procs""",
    "after": f"rmdir {JOB}/inner {JOB}/outer {JOB}",
}
LAUNCHER = "mpirun -np 2 --mca pml ob1 --mca btl self,sm --mca osc sm --mca mpi_yield_when_idle 1"


class Footprint(NamedTuple):
    memory: dict
    # The cgroup's memory.peak, less the files that it has cached.
    cgroup_bytes: int


def of_the_ranks(guest, stack, arguments, name="record"):
    """Only the ranks are in the cgroup, so the watcher does not see the figure that judges it."""
    enter = f"""sh -c 'echo $$ >{JOB}/inner/cgroup.procs && exec "$@"' sh"""
    return _measured(guest, stack, f"{enter} {stack.build('footprint')} {arguments}", name, "inner")


def of_the_whole_job(guest, stack, arguments, name="record"):
    """The shell, the launcher and mpidoctor are in it too, as in a batch job."""
    as_a_step = {key: text.replace("outer", "step_0") for key, text in CGROUPS.items()}
    return _measured(guest, stack, f"{stack.build('footprint')} {arguments}", name, ".", as_a_step)


def _measured(guest, stack, program, name, cgroup, cgroups=CGROUPS):
    script = f"""{stack.environment}
        mpidoctor run --out {name} -- {LAUNCHER} {{}} {program} >&2 || exit
        cd {JOB}/{cgroup}; cat memory.peak; awk '/^(in)?active_file / {{print $2}}' memory.stat"""
    done = guest.run(script, timeout=600, **cgroups)
    assert done.returncode == 0, done.stderr
    peak, *cached = map(int, done.stdout.split())
    return Footprint(explained(guest.directory / name)["memory"], peak - sum(cached))
