"""Cray's mpiexec and aprun."""

from mpidoctor.launchers.family import Family


class Pals(Family):
    """PALS is closed, so settings go through env and not through options that we cannot check."""

    name = "pals"
    command = "mpiexec"
