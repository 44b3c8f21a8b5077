"""Output that is hard to read, in any amount."""

import random


def distinct_errors(size, separator="\n"):
    rng = random.Random(size)
    letters = "".join(rng.choices("ghijklmnopqrstuvwxyz", k=size // 60 + 16))
    lines = (
        f"open /data/{letters[at : at + 8]}/{letters[at + 8 : at + 16]}.h5 failed: "
        f"Cannot allocate memory{separator}"
        for at in range(size // 60)
    )
    return "".join(lines).encode() + b"\n"


FLOODS = {
    "distinct": distinct_errors,
    "repeated": lambda size: b"open a.h5 failed: Cannot allocate memory\n" * (size // 41),
    "no-newline": lambda size: distinct_errors(size, " "),
    "binary": lambda size: random.Random(size).randbytes(size) + b"\n",
}
