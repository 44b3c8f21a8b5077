"""How Python starts the probe."""

import sys

# Isolated from the job's Python settings and packages, and writing no files.
PYTHON_OPTIONS = ("-I", "-S", "-B")


def probe_command(probe: str, *arguments: str) -> list[str]:
    return [sys.executable, *PYTHON_OPTIONS, probe, *arguments]
