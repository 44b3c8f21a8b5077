"""Score the judge's few strengths on labelled logs, each at values round its own.

    python -m benchmarks.strengths tests/sweep/fit

A case earns a point for each measure of accuracy.py that it passes, and a wrong `likely` costs 19,
since `likely` promises 19 right answers for each wrong one.
"""

import argparse
from pathlib import Path
from unittest import mock

from benchmarks import accuracy
from benchmarks.left_out import case_of
from mpidoctor.detect import output
from mpidoctor.detect.evidence import messages
from mpidoctor.diagnose import combine
from mpidoctor.diagnose.judge import judge
from mpidoctor.knowledge.loader import load_knowledge

STRENGTHS = {
    (output, "_FOLLOWING"): (0.4, 0.8),
    (output, "_ASIDE"): (0.2, 0.5),
    (output, "_VAGUE"): (0.25, 0.55),
    (output, "_BEHIND"): (0.06, 0.25),
    (output, "_WITNESS"): (3, 12),
    (messages, "_GUESSED"): (0.55, 0.8),
    (combine, "_LIKELY"): (0.7, 0.9),
}


def points(cases, knowledge):
    total = 0
    for labels, case in cases:
        passes = accuracy.score(labels, judge(case, knowledge))
        is_right = passes.pop("likely findings that are right", True)
        total += sum(passes.values()) - (0 if is_right else 19)
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    knowledge = load_knowledge()
    labelled = accuracy.read_cases(parser.parse_args().folder)
    cases = [(each, case_of(each["log"], knowledge)) for each in labelled]
    now = points(cases, knowledge)
    print(f"{now} points for {len(cases)} logs")
    for (module, name), others in STRENGTHS.items():
        changes = []
        for value in others:
            with mock.patch.object(module, name, value):
                changes.append(f"{points(cases, knowledge) - now:+} at {value}")
        print(f"{name:11} is {getattr(module, name):<6} {', '.join(changes)}")


if __name__ == "__main__":
    main()
