"""Whether a container leaves its ranks what they need, and how its MPI compares with the host's."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.diagnose.checks.stack import mpi_title
from mpidoctor.diagnose.checks.traits import format_limit
from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.probe.records.node import Inside, NodeReport
from mpidoctor.record.diagnosis import Remedy
from mpidoctor.record.submission import Container, Submission

_JOB_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_UNSEEN = "Its MPI, devices and /dev/shm were not read; what is said of them is the host's."
_PYXIS = (
    "srun --container-image starts the ranks in a container. mpidoctor starts inside it too, so "
    "it sees a node only if the image has Python, and does not see the host's side."
)
_KEEP_VARIABLES = Remedy(
    "Leave out --cleanenv, --containall and --compat, or pass the launcher's PMI variables on "
    "with --env from a script around the container.",
    "user",
    "The host's other variables reach the program too.",
)
_BIND_DEVICES = Remedy(
    "Bind the devices into the container.",
    "user",
    "None.",
    "apptainer exec --bind /dev/infiniband ...",
)


def container_notes(submission: Submission, nodes: list[NodeReport]) -> Iterator[Measurement]:
    """About a container that nothing was learnt of."""
    container = submission.container
    if not container or any(node.inside for node in nodes):
        return
    text = f"The ranks run in a container of {container.runtime.title()}. {_UNSEEN}"
    if container.runtime == "pyxis":
        text = _PYXIS
    elif container.runtime != "shifter" and not container.image:
        text += " An option before the image is not known: write it as --option=value."
    elif container.runtime != "shifter":
        text += " No rank was seen with an MPI loaded; mpidoctor check reads the image."
    yield Measurement("note", "container-unseen", text)


def check_container(node: NodeReport, submission: Submission) -> Iterator[Measurement]:
    inside = node.inside
    if not inside:
        return
    if inside.error:
        text = f"The container could not be entered: {inside.error.rstrip('.')}. {_UNSEEN}"
        yield Measurement("note", "container-unseen", text)
        return
    yield Measurement("note", "container", _describe(node, inside, submission.container))
    if inside.hidden_devices:
        text = f"The host can open {', '.join(inside.hidden_devices)}, and the container cannot."
        result: Result = "suspect" if inside.usable_devices else "risk"
        yield Measurement(result, "device-unavailable", text, (_BIND_DEVICES,))
    if inside.has_own_shm and (node.local_ranks or 0) > 1:
        text = (
            "The container's /dev/shm is not the host's. If each rank has its own, they cannot "
            "share memory through it; --bind /dev/shm gives them the host's."
        )
        yield Measurement("note", "container-shm", text)
    sizes = [node.environment.get(name, "") for name in _JOB_SIZES]
    if inside.lost_variables and any(size.isdecimal() and int(size) > 1 for size in sizes):
        text = (
            f"The launcher's variables ({', '.join(inside.lost_variables)}) do not reach into the "
            "container, so MPI ranks there abort, or each runs alone as rank 0 of 1."
        )
        result = "fault" if node.stack and node.stack.mpi else "suspect"
        yield Measurement(result, "pmi-mismatch", text, (_KEEP_VARIABLES,))


def _describe(node: NodeReport, inside: Inside, container: Container | None) -> str:
    image = f" {container.image}" if container and container.image else ""
    text = f"The ranks run in the container{image}"
    text += f", with {mpi_title(node.stack.mpi)}." if node.stack and node.stack.mpi else "."
    if container and container.host_mpi:
        text += f" The host has {mpi_title(container.host_mpi)}."
    seen = []
    if inside.memlock:
        seen.append(f"memlock is {format_limit('memlock', inside.memlock.soft)}")
    if shm := node.shared_memory:
        seen.append(f"/dev/shm is {'not ' if shm.error else ''}writable")
    if inside.usable_devices:
        seen.append(f"{', '.join(inside.usable_devices)} can be opened")
    return f"{text} Inside, {' and '.join(seen)}." if seen else text
