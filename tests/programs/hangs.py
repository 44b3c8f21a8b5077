"""Jobs that stand still. Usage: hangs.py MODE. Tests find a line by the word in its comment."""

import os
import sys
from array import array

from mpi4py import MPI

world, mode = MPI.COMM_WORLD, sys.argv[1]
number, total = array("i", [1]), array("i", [0])


def exchange():
    world.Recv(number, source=(world.rank + 1) % world.size, tag=7)  # recv-cycle


if mode == "recv-cycle":
    exchange()
elif mode == "mismatch" and world.rank == 1:
    world.Bcast(number, root=world.size - 1)  # mismatch-odd
elif mode == "mismatch":
    world.Allreduce(number, total)  # mismatch-rest
elif mode == "fifo" and world.rank == 1:
    os.mkfifo("input.fifo")
    os.open("input.fifo", os.O_RDONLY)  # fifo-open
world.Barrier()  # last-barrier
