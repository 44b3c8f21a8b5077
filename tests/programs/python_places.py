"""Stands still in Python. Usage: python_places.py MODE. Tests find a line by its comment."""

import ctypes
import os
import signal
import sys
import threading
import time


def two_lines():
    """The native stacks of all ranks are equal."""
    from mpi4py import MPI

    world, number = MPI.COMM_WORLD, bytearray(1)
    say_pid()
    if world.rank == 0:
        world.Recv(number, source=1)  # first
    else:
        world.Recv(number, source=0)  # second


def in_thread():
    from mpi4py import MPI

    def receive():
        say_pid()
        MPI.COMM_WORLD.Recv(bytearray(1), source=0)  # thread

    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    threading.Thread(target=receive, daemon=True).start()
    time.sleep(600)


def healthy():
    """Waits in a call that any stop or signal would end early, until its input is closed."""
    libc, event = ctypes.CDLL(None), ctypes.create_string_buffer(b"\1", 16)
    poller = libc.epoll_create(1)
    libc.epoll_ctl(poller, 1, 0, event)
    signal.signal(signal.SIGCONT, lambda *_: os._exit(2))
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    say_pid()
    ready = libc.epoll_wait(poller, event, 1, -1)  # healthy
    sys.exit(ready != 1)


def say_pid():
    os.write(1, b"%d\n" % os.getpid())


globals()[sys.argv[1]]()
