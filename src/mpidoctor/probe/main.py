"""The probe's command line, which only our own shims use."""

from __future__ import annotations

import os


def main(arguments: list[str]) -> None:
    task, *rest = arguments
    {"survey": _survey}[task](rest)


def _survey(arguments: list[str]) -> None:
    from . import frames
    from .node import gather_node
    from .system import System

    launcher_path, local_ranks, *program = arguments
    ranks = int(local_ranks) if local_ranks.isdecimal() else _slurm_local_ranks()
    report = gather_node(System(), os.environ, program, launcher_path or None, ranks)
    frames.send(report, (1, 2))


def _slurm_local_ranks() -> int | None:
    return len(os.environ["SLURM_GTIDS"].split(",")) if "SLURM_GTIDS" in os.environ else None
