"""A watched job's peak against its cgroup's memory.peak, in the guest.

Run as `python -m benchmarks.memory` after lab/setup. It prints the table of docs/figures.md.
"""

from tests.facilities import stacks
from tests.facilities.guest import running_guest
from tests.lab import footprints

SHAPES = ["spike 150", "window 300", "parts 300", "turns 300 0"]
WAYS = [
    ("The ranks", footprints.of_the_ranks, "peak_bytes_per_node"),
    ("The whole job", footprints.of_the_whole_job, "counted_bytes_per_node"),
]


def main() -> None:
    with running_guest() as guest:
        stack = stacks.ompi5(guest.new_folder("ompi5"))
        for title, measure, field in WAYS:
            for shape in SHAPES:
                guest.directory = guest.new_folder("job")
                memory, theirs = measure(guest, stack, shape)
                ours = memory[field]
                sizes = f"{ours / 2**20:.1f} | {theirs / 2**20:.1f} | {ours / theirs - 1:+.1%}"
                print(f"| {title} | `{shape}` | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
