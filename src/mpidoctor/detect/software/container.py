"""Whether a container leaves its ranks what they need, and how its MPI compares with the host's."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.software import JOB_SIZE_VARIABLES, mpi_title
from mpidoctor.detect.evidence.traits import format_limit
from mpidoctor.detect.signal import Grade, Signal, note, phrase, signal
from mpidoctor.probe.records.node import Inside, NodeReport
from mpidoctor.record.submission import Container, Submission


def detect_unseen_containers(parsed: ParsedCase) -> Iterator[Signal]:
    """A note on each container that nothing was learnt of."""
    for record in parsed.case.records:
        container = record.manifest.submission.container
        if container is None or any(node.inside for node in record.reports):
            continue
        is_readable = container.runtime != "shifter"
        yield note(
            "container-unseen",
            "pyxis-unseen" if container.runtime == "pyxis" else "container-unseen",
            runtime=container.runtime.title(),
            lacks_image=is_readable and not container.image,
            has_image=is_readable and bool(container.image),
        )


def check_container(node: NodeReport, submission: Submission) -> Iterator[Signal]:
    inside = node.inside
    if not inside:
        return
    if inside.error:
        yield note("container-unseen", "container-not-entered", why=inside.error.rstrip("."))
        return
    yield _description(node, inside, submission.container or Container())
    if inside.hidden_devices:
        grade = Grade.SUPPORTS if inside.usable_devices else Grade.STRONG
        devices = tuple(inside.hidden_devices)
        yield signal(grade, "device-unavailable", "container-hides-devices", devices=devices)
    if inside.has_own_shm and (node.local_ranks or 0) > 1:
        yield note("container-shm", "container-shm")
    sizes = [node.environment.get(name, "") for name in JOB_SIZE_VARIABLES]
    if inside.lost_variables and any(size.isdecimal() and int(size) > 1 for size in sizes):
        grade = Grade.PROOF if node.stack and node.stack.mpi else Grade.SUPPORTS
        variables = tuple(inside.lost_variables)
        yield signal(grade, "pmi-mismatch", "container-drops-variables", variables=variables)


def _description(node: NodeReport, inside: Inside, container: Container) -> Signal:
    seen = []
    if inside.memlock and inside.usable_devices:
        seen.append(phrase("memlock-inside", limit=format_limit("memlock", inside.memlock.soft)))
    if node.shared_memory:
        seen.append(phrase("shm-inside", is_closed=bool(node.shared_memory.error)))
    if inside.usable_devices:
        seen.append(phrase("devices-inside", devices=tuple(inside.usable_devices)))
    return note(
        "container",
        "container",
        image=container.image,
        mpi=mpi_title(node.stack.mpi) if node.stack and node.stack.mpi else None,
        host_mpi=mpi_title(container.host_mpi) if container.host_mpi else None,
        seen=tuple(seen),
    )
