"""The recipe for a nightly check, as the manual has it, on a real Slurm."""

import re
import shlex

from tests.support import MPIDOCTOR, ROOT


def test_the_same_nodes_pass_and_a_lowered_limit_or_a_lost_node_fails(slurm, tmp_path):
    (recipe,) = re.findall(
        r"(?s)# nightly-check .*?(?=```)", (ROOT / "docs/recipes.md").read_text()
    )
    script = f'mpidoctor() {{ {shlex.join(MPIDOCTOR)} "$@"; }}\n{recipe}'

    def night(nodes, open_files=1000):
        # n2's slurmd allows no more locked memory, and n1 must not be odd.
        limits = ["prlimit", "--memlock=65536:", f"--nofile={open_files}:"]
        allocation = ["salloc", "-Q", "-t", "5", "-w", nodes]
        done = slurm.run(*limits, *allocation, "sh", "-c", script, "sh", tmp_path, "srun")
        return done.returncode, done.stdout

    assert [night("n[1-2]"), night("n[1-2]")] == [(0, ""), (0, "")]
    assert "The check passed: 2 nodes answered, nothing has" in (tmp_path / "last.txt").read_text()
    status, mail = night("n1", open_files=900)
    assert status == 1
    assert "n1: open_files was 1000, and is 900. [changed]" in mail
    assert "n2: In the good check, and not in this one. [missing-node]" in mail
