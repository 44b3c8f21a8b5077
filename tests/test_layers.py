"""Imports point one way, and the probe needs nothing but the standard library."""

import ast
import graphlib
import subprocess
import sys

from tests.support import ROOT

PACKAGE = ROOT / "src" / "mpidoctor"
# Each may import those that stand after it.
LAYERS = """__main__ cli __init__ api report render jobs experiment sizing gather supervise
schedulers tracer diagnose detect launchers capacity logs knowledge record probe cachedir errors
version"""


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            above = path.relative_to(PACKAGE.parent).parts[: -node.level] if node.level else ()
            module = ".".join(filter(None, [*above, node.module]))
            folder = PACKAGE.parent.joinpath(*module.split("."))
            yield module
            yield from (
                f"{module}.{x.name}" for x in node.names if (folder / f"{x.name}.py").exists()
            )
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
    assert all(name.startswith("mpidoctor.probe") for name in names if "mpidoctor" in name)
    code = "; ".join(f"import {name}" for name in sorted(names) if "mpidoctor" not in name)
    assert subprocess.run([sys.executable, "-I", "-S", "-c", code], cwd="/").returncode == 0


def test_no_modules_import_each_other():
    graph = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): set(imported(path))
        for path in PACKAGE.rglob("*.py")
    }
    assert "mpidoctor.cli.main" in graphlib.TopologicalSorter(graph).static_order()


def test_a_job_starts_before_the_heavy_imports():
    code = (
        "import sys, mpidoctor.cli.main, mpidoctor.cli.run as run; run.load_launchers(); "
        "print(*sys.modules)"
    )
    for _ in ("to fill the cache", "to use it"):
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert not {b"msgspec", b"rich", b"dataclasses"} & set(done.stdout.split())


def test_the_watcher_never_loads_inspect():
    """It is a tenth of the watcher's memory, and any dataclass without a docstring needs it."""
    code = (
        "import sys; sys.path.insert(0, sys.argv[1]); "
        "from probe.deferred import defer_import; defer_import('inspect'); "
        "import probe.watch.watcher, probe.watch.row_writer, probe.watch.inspector, probe.node; "
        "print('dis' in sys.modules)"
    )
    command = [sys.executable, "-I", "-S", "-c", code, ROOT / "src" / "mpidoctor"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "False\n"
