"""The tracer's Python lines, on the oldest Python and on the newest."""

from mpidoctor.tracer.build import tracer_library
from tests.tracer.test_python_lines import assert_lines_are_the_interpreters


def test_each_block_has_the_lines_that_the_interpreter_gives(python, tmp_path):
    assert_lines_are_the_interpreters(tracer_library(), tmp_path, python)
