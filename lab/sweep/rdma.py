"""Faults that need an RDMA device, and so the lab's guest."""

import contextlib
import functools
import subprocess

from lab.sweep import labels, runs, stacks, text
from lab.sweep.faults import Call, Fault
from tests.facilities.guest import running_guest

UCX = "UCX_TLS=rc,self UCX_IB_GID_INDEX=1 UCX_RNDV_THRESH=8192"
# As in tests/facilities/stacks.py.
SETTINGS = {
    "openmpi-5.0": f"{stacks.PML_UCX['ucx']} {UCX} OMPI_MCA_btl=self OMPI_MCA_mtl=^ofi"
    " OMPI_MCA_coll=^ucc OMPI_MCA_osc=sm",
    "mvapich-4.1": f"MPIR_CVAR_NOLOCAL=1 {UCX}",
    "intelmpi-2021.8": "I_MPI_FABRICS=ofi FI_PROVIDER=verbs"
    " FI_OFI_RXM_MSG_TX_SIZE=15 FI_OFI_RXM_MSG_RX_SIZE=16",
}
# Under emulation a hung job is costly, so it is ended when its complaints pause or flood.
SCRIPT = """
cp -r {files} /tmp/job; cd /tmp/job; ulimit -c 0; export FAIL_JOURNAL=$PWD/journal; : >journal
exec 3< <({{ ({command}); echo $? >status; }} 2>&1)
while IFS= read -r $patience -u 3 line && ((++lines < 400)); do
  printf '%s\\n' "$line"; patience="-t 12"
done
cat journal >&2; exit $(cat status 2>/dev/null || echo {hung})
"""
HUNG, SILENT_SECONDS = 250, 150


MEMLOCK = "prlimit --memlock=65536"
GROUP = "/sys/fs/cgroup/job"
# Few, and with no search: a run takes most of a minute under emulation.
FAULTS = [
    Fault(f"{MEMLOCK} on the ranks", labels.MEMLOCK, before_rank=MEMLOCK),
    Call("ibv_create_qp", "ENOMEM", labels.QUEUE).at(1, "ranks"),
    Fault(
        "rdma.max hca_object=12",
        labels.ADAPTER,
        as_root=f"mkdir {GROUP}; echo rxe0 hca_object=12 >{GROUP}/rdma.max;"
        f" echo $$ >{GROUP}/cgroup.procs",
        undo=f"rmdir {GROUP}",
    ),
    Call("ibv_reg_mr", "EFAULT", labels.BUFFER).at(1, "ranks"),
]
EMPTY_GID = Fault("UCX_IB_GID_INDEX=5", labels.GID, "UCX_IB_GID_INDEX=5")


class Job(runs.Job):
    def execute(self, fault, machine, cpu_seconds):
        """`machine` is a function that gives the guest."""
        command = self.command(fault)
        script = SCRIPT.format(files=self.stack.files, command=command, hung=HUNG)
        after = f"rm -rf /tmp/* /dev/shm/*; {fault.undo}"
        try:
            done = machine().run(script, timeout=SILENT_SECONDS, before=fault.as_root, after=after)
        except subprocess.TimeoutExpired:
            return runs.Run(None, "", 0, "")
        log = text.without_floods(text.neutral(done.stdout))
        return runs.Run(None if done.returncode == HUNG else done.returncode, log, 0, done.stderr)


def jobs_of(stack):
    if stack.name not in SETTINGS:
        return []
    return [Job(stack._replace(transports={"verbs": SETTINGS[stack.name]}), "verbs", "c")]


def faults_for(job, run):
    return [EMPTY_GID, *FAULTS] if UCX in SETTINGS[job.stack.name] else FAULTS


@contextlib.contextmanager
def guest_on_demand():
    """Boots only if some run is not saved yet."""
    with contextlib.ExitStack() as exits:
        yield functools.cache(lambda: exits.enter_context(running_guest()))
