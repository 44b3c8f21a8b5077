"""Lines of a job script, in each scheduler's own syntax."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from mpidoctor.record.allocation import Allocation, MemoryOption
from mpidoctor.record.submission import Submission

SLURM = "slurm"
_MIB = 1 << 20


class Syntax(NamedTuple):
    title: str
    # Its [[component]] in the knowledge.
    component: str
    prefix: str
    # The suffixes for MiB and GiB.
    units: tuple[str, str]
    # The option for memory, where the job shows none of its own. Flux has none.
    memory: str | None
    # The options for a number of nodes, of ranks, and of ranks on each node.
    layout: str


SYNTAXES = {
    SLURM: Syntax(
        "Slurm",
        "slurm",
        "#SBATCH",
        ("M", "G"),
        "--mem=SIZE",
        "--nodes={nodes} --ntasks={ranks} --ntasks-per-node={each}",
    ),
    "pbs": Syntax(
        "PBS",
        "pbs",
        "#PBS",
        ("mb", "gb"),
        "-l select={nodes}:ncpus={each}:mpiprocs={each}:mem=SIZE",
        "",
    ),
    "torque": Syntax(
        "Torque", "pbs", "#PBS", ("mb", "gb"), "-l mem=SIZE", "-l nodes={nodes}:ppn={each}"
    ),
    "lsf": Syntax(
        "LSF",
        "lsf",
        "#BSUB",
        ("MB", "GB"),
        '-M SIZE -R "rusage[mem=SIZE]"',
        '-n {ranks} -R "span[ptile={each}]"',
    ),
    "sge": Syntax("Grid Engine", "sge", "#$", ("M", "G"), "-l mem_free=SIZE", "-pe {pe} {ranks}"),
    "flux": Syntax("Flux", "flux", "#flux:", ("M", "G"), None, "--nodes={nodes} --exclusive"),
}
# What a rank has only inside such a job. Slurm can set PBS's too, so it stands first.
_MARKS = {
    "SLURM_JOB_ID": SLURM,
    "PBS_NUM_PPN": "torque",
    "PBS_ENVIRONMENT": "pbs",
    "LSB_JOBID": "lsf",
    "SGE_TASK_STEPSIZE": "sge",
    "FLUX_JOB_SIZE": "flux",
}


def allocation_of(submission: Submission, environment: Mapping[str, str]) -> Allocation | None:
    """Return a job's allocation, unless it is Slurm's. Under `wrap` only a rank's marks tell."""
    marked = next((name for mark, name in _MARKS.items() if mark in environment), None)
    if marked == SLURM:
        return None
    allocation = submission.allocation or (Allocation(marked) if marked else None)
    return allocation if allocation and allocation.scheduler in SYNTAXES else None


def syntax_of(allocation: Allocation | None) -> Syntax:
    """Return Slurm's where no other is known."""
    return SYNTAXES.get(allocation.scheduler if allocation else SLURM, SYNTAXES[SLURM])


def typed_size(size_bytes: float, syntax: Syntax = SYNTAXES[SLURM]) -> str:
    """Return a size as the scheduler takes it, such as 900M or 12gb."""
    mib = math.ceil(size_bytes / _MIB)
    return f"{mib // 1024}{syntax.units[1]}" if mib % 1024 == 0 else f"{mib}{syntax.units[0]}"


def directive(syntax: Syntax, form: str, size_bytes: float) -> str:
    """Return the line that gives an option this value."""
    return f"{syntax.prefix} {form.replace('SIZE', typed_size(size_bytes, syntax))}"


def stated(allocation: Allocation, option: MemoryOption) -> str:
    """Return an option with the job's own value, such as h_vmem=2G."""
    joint = " " if option.name.startswith("-") else "="
    return f"{option.name}{joint}{typed_size(option.bytes, syntax_of(allocation))}"


def memory_directive(
    allocation: Allocation | None, bytes_per_node: int, nodes: int, ranks_per_node: int
) -> str | None:
    """Return the line that asks for this much a node, in the scheduler's usual option."""
    syntax = syntax_of(allocation)
    if syntax.memory is None:
        return None
    form, size = syntax.memory.format(nodes=nodes, each=ranks_per_node), float(bytes_per_node)
    own = allocation.resident_option if allocation else None
    if own and own.is_per_slot:
        form, size = own.form, size / ranks_per_node
    elif syntax is SYNTAXES["sge"]:
        size /= ranks_per_node
    elif syntax is SYNTAXES["torque"]:
        size *= nodes
    return directive(syntax, form, size)


def layout_directive(
    allocation: Allocation | None, nodes: int, ranks: int, ranks_per_node: int
) -> str | None:
    """Return the line that asks for these nodes. None where the line for memory does that."""
    syntax = syntax_of(allocation)
    environment = (allocation and allocation.parallel_environment) or "ENVIRONMENT"
    options = syntax.layout.format(nodes=nodes, ranks=ranks, each=ranks_per_node, pe=environment)
    return f"{syntax.prefix} {options}" if options else None
