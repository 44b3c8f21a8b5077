"""A small job in Python. $MODE adds a bug."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI

mode = os.environ.get("MODE")
world = MPI.COMM_WORLD
samples = bytearray(2**46 if mode == "huge-malloc" else 2**25)
with ThreadPoolExecutor() as pool:
    weights = pool.submit(bytes, 2**22).result()
world.allgather(weights)
if mode == "large-frame":
    sys.setrecursionlimit(10**7)
    json.loads("[" * 10**6 + "]" * 10**6)
elif mode == "exception":
    print({"rate": 0.1}["epochs"])
elif mode == "bad-rank":
    world.send(weights, dest=world.size)
elif mode == "truncate":
    world.Sendrecv(bytes(64), 1 - world.rank, recvbuf=bytearray(8))
