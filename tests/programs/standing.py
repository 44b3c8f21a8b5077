"""The steps of standing.c, through mpi4py."""

import os
import signal
import time

import mpi4py

mpi4py.rc.initialize = mpi4py.rc.finalize = False
from mpi4py import MPI  # noqa: E402

signal.alarm(120)
rank = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
world, one, large = MPI.COMM_WORLD, bytearray(1), bytearray(1 << 22)


def step(name):
    if rank == 0:
        print(name, os.getpid(), flush=True)
    while rank and not os.path.exists(name):
        time.sleep(0.01)


step("Init")
MPI.Init()
step("Recv")
world.Send(one, 0) if rank else world.Recv(one, 1)
step("Send")
world.Recv(large, 0) if rank else world.Send(large, 1)
step("Barrier")
world.Barrier()
step("Allreduce")
world.Allreduce(MPI.IN_PLACE, one, MPI.BOR)
step("Bcast")
world.Bcast(one, 1)
request = None if rank else world.Irecv(one, 1)
step("Wait")
world.Send(one, 0) if rank else request.Wait()
step("Finalize")
MPI.Finalize()
