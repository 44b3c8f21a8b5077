"""The C programs in tests/programs, compiled on first use."""

import subprocess

from tests.support import ROOT


def build(name, folder, compiler):
    binary = folder / name
    if not binary.exists():
        source = ROOT / "tests" / "programs" / f"{name}.c"
        command = [*compiler, "-g", "-o", binary, source]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        binary.chmod(0o755)
    return binary
