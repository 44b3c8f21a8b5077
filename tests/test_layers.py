"""Imports point one way, and the probe needs nothing but the standard library."""

import ast
import subprocess
import sys

from tests.support import ROOT

PACKAGE = ROOT / "src" / "mpidoctor"
# Each may import those that stand after it.
LAYERS = """__main__ cli __init__ api report render experiment gather launch tracer diagnose
capacity logs knowledge record probe cachedir errors version"""


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    place = {name: index for index, name in enumerate(LAYERS.split())}
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imported(path):
            if name.startswith("mpidoctor."):
                assert place[name.split(".")[1]] >= place[own], f"{path} imports {name}"


def test_the_probe_imports_only_the_standard_library():
    names = {name for path in (PACKAGE / "probe").rglob("*.py") for name in imported(path)}
    code = "; ".join(f"import {name}" for name in sorted(names))
    assert subprocess.run([sys.executable, "-I", "-S", "-c", code], cwd="/").returncode == 0
