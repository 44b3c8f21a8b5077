"""Run real MPI stacks under injected faults, and write the distinct logs to tests/sweep."""

import argparse
import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.sweep import corpus, rdma, runs, search, stacks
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


def sweep(job, faults_for, machine):
    run = functools.partial(job.run, machine=machine)
    healthy = run(HEALTHY)
    cases = [corpus.case_of(job, fault, run(fault), healthy.log) for fault in faults_for(job, run)]
    samples = list(filter(None, cases))
    print(f"{job.name}: {len(cases)} faults, {len(samples)} failed with output", flush=True)
    return samples


def sweep_host(chosen):
    uids, thread = list(UIDS), threading.local()

    def take_uid():
        thread.uid = uids.pop()

    jobs = [job for stack in chosen for job in jobs_of(stack)]
    with ThreadPoolExecutor(len(UIDS), initializer=take_uid) as pool:
        results = pool.map(lambda job: sweep(job, search.faults_for, thread.uid), jobs)
        return [case for samples in results for case in samples]


def sweep_guest(chosen):
    jobs = [job for stack in chosen for job in rdma.jobs_of(stack)]
    with rdma.guest_on_demand() as guest:
        return [case for job in jobs for case in sweep(job, rdma.faults_for, guest)]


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
    cases = corpus.choose(sweep_host(chosen) + sweep_guest(chosen))
    corpus.write(cases, arguments.output)
    print(f"Kept {len(cases)} logs in {arguments.output}")


if __name__ == "__main__":
    main()
