"""How well the messages of a library are read when its own signatures are left out.

    python -m benchmarks.left_out [FOLDER...]

Each sample of a fault is judged alone, and is right when its signature's leading cause is among
the first three findings. The samples of harmless messages, and of failures outside our field,
should get no finding. Folders of labelled logs are scored in the same way, if any are given.
"""

import argparse
import io
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from benchmarks import accuracy
from mpidoctor.diagnose.judge import judge
from mpidoctor.knowledge.loader import BUNDLED, load_knowledge
from mpidoctor.knowledge.schema import each
from mpidoctor.logs.reader import LogReader
from mpidoctor.record.case import Case

# Signature files are named after their library.
SAME_LIBRARY = {"craympich": "mpich", "hydra": "mpich", "prrte": "openmpi", "pmix": "openmpi"}


def signatures_by_library(knowledge):
    by_library = {}
    for path in sorted(BUNDLED.glob("signatures/*.toml")):
        name = path.stem.partition("-")[0]
        ids = (line.split('"')[1] for line in path.read_text().splitlines() if line[:5] == "id = ")
        by_library.setdefault(SAME_LIBRARY.get(name, name), set()).update(ids)
    return by_library


def without(knowledge, ids):
    kept = {name: entry for name, entry in knowledge.signatures.items() if name not in ids}
    return replace(knowledge, signatures=kept)


def case_of(text, knowledge):
    reader = LogReader(knowledge)
    reader.read_stream("sample", io.BytesIO(text.encode()))
    return Case(log=reader.evidence, has_output=True)


def causes_of(text, knowledge):
    return [finding.cause for finding in judge(case_of(text, knowledge), knowledge).findings]


def score_logs(knowledge, folders):
    """Each log counts for the libraries that printed one of its failures."""
    cases = [
        case for folder in folders for case in accuracy.read_cases(folder) if case["decidable"]
    ]
    printed = [
        {x.signature for x in case_of(case["log"], knowledge).log.hits if x.signature}
        for case in cases
    ]
    for library, ids in signatures_by_library(knowledge).items():
        failures = {name for name in ids if knowledge.signatures[name].role != "clue"}
        rest, counts = without(knowledge, ids), Counter()
        for case in (case for case, seen in zip(cases, printed) if seen & failures):
            found = causes_of(case["log"], rest)[:3]
            kind = "others" if case["causes"] == ["none"] else "faults"
            is_right = bool({*found} & {*case["causes"]}) if kind == "faults" else not found
            counts.update({kind: 1, f"right {kind}": is_right})
        if counts:
            report(library, counts)


def score_samples(knowledge, show_misses):
    total = Counter()
    for library, ids in signatures_by_library(knowledge).items():
        rest, counts = without(knowledge, ids), Counter()
        for signature in (knowledge.signatures[name] for name in sorted(ids)):
            kind = {"fault": "faults", "harmless": "others", "other": "others"}.get(signature.role)
            for sample in each(signature.sample) if kind else ():
                wanted = causes_of(sample, knowledge)[:1] if kind == "faults" else []
                if kind == "faults" and not wanted:  # It counts only beside other lines.
                    continue
                found = causes_of(sample, rest)[:3]
                is_right = wanted[0] in found if wanted else not found
                counts.update({kind: 1, f"right {kind}": is_right})
                if show_misses and not is_right:
                    print(f"  {wanted} {found} {sample[:200]!r}")
        total += counts
        report(library, counts)
    report("all", total)


def report(name, counts):
    faults, others = counts["faults"], counts["others"]
    print(
        f"{name:14} cause in the first three {counts['right faults']:3}/{faults:<4}"
        f"{counts['right faults'] / max(faults, 1):5.0%}   "
        f"a candidate for no fault {others - counts['right others']:3}/{others}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true", help="list the samples that miss")
    parser.add_argument("folders", nargs="*", type=Path, help="such as tests/sweep/test")
    arguments = parser.parse_args()
    if arguments.folders:
        score_logs(load_knowledge(), arguments.folders)
    else:
        score_samples(load_knowledge(), arguments.misses)


if __name__ == "__main__":
    main()
