"""How long the stacks of a large job take to merge and judge."""

import time

from mpidoctor.diagnose.judge import judge, waits_in
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.record.case import Case
from tests.run.standing import asleep_in, in_mpi, standing

NODES, RANKS_A_NODE = 1000, 100


def judged(record):
    start = time.process_time()
    diagnosis = judge(Case(records=[record]), load_knowledge())
    return time.process_time() - start, diagnosis


def main():
    load_knowledge()
    calls = [in_mpi("MPI_Waitall", line) for line in range(10, 16)]
    nodes = [[calls[rank % len(calls)] for rank in range(RANKS_A_NODE)] for _ in range(NODES)]
    nodes[617][3] = asleep_in("openat", file="/scratch/in.nc", kind="file")
    record = standing(*nodes)
    seconds, diagnosis = judged(record)
    (finding,) = diagnosis.findings
    start = time.process_time()
    waits_in(Case(records=[record]), load_knowledge())
    print(
        f"{NODES * RANKS_A_NODE:,} ranks in {len(diagnosis.rank_groups)} groups: {seconds:.1f} s, "
        f"of which {time.process_time() - start:.1f} s for the stacks; "
        f"{finding.cause}, rank {finding.ranks}"
    )


if __name__ == "__main__":
    main()
