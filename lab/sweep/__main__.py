"""Run real MPI stacks under injected faults, and write the distinct logs to tests/sweep."""

import argparse
import functools
import os
import queue
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.sweep import corpus, runs, search, stacks
from lab.sweep.faults import HEALTHY

CORPUS = Path(__file__).parents[2] / "tests" / "sweep"
# One for each job that runs at a time, since the limit on processes counts all of a user's.
UIDS = [64200, 64201]


def jobs_of(stack):
    main, *others = stack.transports
    return [
        *(runs.Job(stack, main, application) for application in stacks.applications_of(stack)),
        *(runs.Job(stack, transport, "c") for transport in others),
    ]


def sweep(job, free_uids):
    uid = free_uids.get()
    try:
        run = functools.partial(job.run, uid=uid)
        name = f"{job.stack.name} {job.transport} {job.application}"
        healthy = run(HEALTHY)
        if healthy.status != 0:
            raise SystemExit(f"sweep: {name} fails without any fault:\n{healthy.log}")
        tried = search.faults_for(job, run)
        cases = [corpus.case_of(job, fault, run(fault), healthy.log) for fault in tried]
    finally:
        free_uids.put(uid)
    samples = list(filter(None, cases))
    print(f"{name}: {len(cases)} faults, {len(samples)} failed with output", flush=True)
    return samples


def main():
    known = {stack.name: stack for stack in stacks.STACKS}
    parser = argparse.ArgumentParser(prog="python -m lab.sweep", description=__doc__)
    parser.add_argument("--stack", action="append", choices=known, help="default: all")
    parser.add_argument("--output", type=Path, default=CORPUS, metavar="FOLDER")
    arguments = parser.parse_args()
    if os.getuid():
        parser.error("run this as root: it makes namespaces, and runs jobs under unused user ids")
    if stacks.LAB.parts[1] in ("home", "run", "tmp"):
        parser.error(f"jobs have their own /{stacks.LAB.parts[1]}: set MPIDOCTOR_LAB elsewhere")
    os.umask(0o022)
    runs.SAVED.mkdir(parents=True, exist_ok=True)
    chosen = [known[name] for name in arguments.stack or known]
    for stack in chosen:
        stacks.build(stack)
    free_uids = queue.Queue()
    for uid in UIDS:
        free_uids.put(uid)
    jobs = [job for stack in chosen for job in jobs_of(stack)]
    with ThreadPoolExecutor(len(UIDS)) as pool:
        results = pool.map(functools.partial(sweep, free_uids=free_uids), jobs)
        cases = corpus.choose([case for samples in results for case in samples])
    corpus.write(cases, arguments.output)
    print(f"Kept {len(cases)} logs in {arguments.output}")


if __name__ == "__main__":
    main()
