"""Allocates from many kinds of Python code.

`lines` prints, as JSON, each block's size and the interpreter's own view of the stack that took it.
"""

import ctypes
import json
import os
import random
import sys
import threading
import traceback

# Calls through CDLL release the GIL, and calls through PyDLL keep it.
RELEASING, KEEPING = ctypes.CDLL(None), ctypes.PyDLL(None)
for library in (RELEASING, KEEPING):
    library.malloc.restype = ctypes.c_void_p
    library.free.argtypes = [ctypes.c_void_p]
expected = {}


def size():
    """A new size, noted with the stack of the caller."""
    chosen = 1_000_000 + len(expected)
    expected[chosen] = [
        [frame.f_code.co_filename, frame.f_code.co_name, line]
        for frame, line in traceback.walk_stack(sys._getframe(1))
    ]
    return chosen


def generator():
    yield RELEASING.malloc(size())
    yield KEEPING.malloc(size())


async def coroutine():
    RELEASING.malloc(size())


class Made:
    def __init__(self):
        RELEASING.malloc(size())

    def __del__(self):
        KEEPING.malloc(size())


def größe():
    try:
        raise ValueError
    except ValueError:
        RELEASING.malloc(size())
    finally:
        KEEPING.malloc(size())


def hot():
    """Runs until the interpreter has specialised it."""
    for turn in range(3000):
        if turn % 1000 == 999:
            Made()


def compiled(file, source):
    exec(compile(source, file, "exec"), globals())


def every_shape():
    RELEASING.malloc(size())
    KEEPING.malloc(size())
    list(generator())
    next(coroutine().__await__(), None)
    [RELEASING.malloc(size()) for _ in range(2)]
    sorted([1], key=lambda _: RELEASING.malloc(size()))
    größe()
    hot()
    take = "RELEASING.malloc(size())\n"
    # Long steps in lines and in bytecode, forwards and backwards.
    compiled("/far.py", "x = 1\n" * 700 + "\n" * 70000 + take + "x = x" + " + x" * 300 + ";" + take)
    compiled("/back.py", "RELEASING.malloc(" + "\n" * 300 + "1 + 1) and " + take)
    for name in ("/é.py", "/计算.py", "/🐍.py"):
        compiled(name, take)
    # Each of these code objects is freed before the next takes its place.
    for blank in range(20):
        compiled(f"/again{blank % 2}.py", "\n" * blank + take)


def lines():
    every_shape()
    thread = threading.Thread(target=every_shape)
    thread.start()
    thread.join()
    print(json.dumps(expected))


def deep():
    source = "def down(n): return down(n - 1) if n else KEEPING.malloc(9_000_000)"
    compiled("/env/site-packages/deep.py", source)
    globals()["down"](60)


def crowded():
    for number in range(3000):
        compiled(f"/env/site-packages/{'x' * 100}{number}.py", "bytearray(40_000)")
    KEEPING.malloc(9_000_000)


def churn(depth=40):
    while not depth:
        RELEASING.free(RELEASING.malloc(100_000))
        KEEPING.free(KEEPING.malloc(100_000))
    churn(depth - 1)


def greenlets():
    """Each starts at another depth of the one stack, which the others then overwrite."""
    from greenlet import getcurrent, greenlet

    def down(depth):
        if depth:
            return sorted([1], key=lambda _: down(depth - 1))
        RELEASING.free(RELEASING.malloc(100_000))
        return choices.choice(others).switch()

    def run():
        while True:
            down(choices.randrange(30))

    choices, others = random.Random(1), [getcurrent(), *(greenlet(run) for _ in range(20))]
    for _ in range(300):
        choices.choice(others).switch()
    greenlet(lambda: KEEPING.malloc(9_000_000)).switch()


class Last:
    def __del__(self, malloc=RELEASING.malloc):
        malloc(100_000)


def ending():
    """Forks and exits while daemon threads allocate, with the GIL and without."""
    KEEPING.malloc(9_000_000)
    for _ in range(4):
        threading.Thread(target=churn, daemon=True).start()
    for _ in range(3):
        if not (child := os.fork()):
            RELEASING.malloc(100_000)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    globals()["last"] = Last()
    print("ended")


globals()[sys.argv[1]]()
