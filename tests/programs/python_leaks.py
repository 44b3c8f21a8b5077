"""Python ranks that grow. Usage: python_leaks.py MODE. Tests find a line by its comment."""

import copy
import sys
import time

from mpi4py import MPI

world, field, kept = MPI.COMM_WORLD, bytearray(1_000_000), []


def arrays():
    scratch = copy.copy(field)
    kept.append(copy.copy(scratch))  # arrays


def communicators():
    for _ in range(10):
        world.Dup().Free()
        world.Dup()  # communicators


def tidy():
    kept[:] = [copy.copy(field)]
    world.Dup().Free()


for _ in range(250):
    globals()[sys.argv[1]]()
    time.sleep(0.015)
