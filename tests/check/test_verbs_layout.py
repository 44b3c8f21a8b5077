"""The ctypes layouts against the real header."""

import ctypes
import subprocess

from mpidoctor.probe import verbs_layout


def expectations():
    for name, value in vars(verbs_layout).items():
        if name.startswith("IBV_"):
            yield name, value
        elif name.startswith("start_of_"):
            for field, _ in value._fields_:
                whole = name.removeprefix("start_of_")
                yield f"offsetof(struct {whole}, {field})", getattr(value, field).offset
        elif name.startswith("ibv_"):
            yield f"sizeof(struct {name})", ctypes.sizeof(value)
            yield f"_Alignof(struct {name})", ctypes.alignment(value)
            for field, kind in value._fields_:
                yield f"offsetof(struct {name}, {field})", getattr(value, field).offset
                yield f"sizeof(((struct {name} *)0)->{field})", ctypes.sizeof(kind)


def test_sizes_offsets_and_constants_are_the_headers(tmp_path):
    expected = dict(expectations())
    assert "offsetof(struct ibv_qp_attr, qkey)" in expected
    prints = "".join(f'printf("%ld\\n", (long)({expression}));\n' for expression in expected)
    headers = "".join(f"#include <{name}.h>\n" for name in ("stddef", "stdio", "infiniband/verbs"))
    source, program = tmp_path / "layout.c", tmp_path / "layout"
    source.write_text(f"{headers}int main(void) {{\n{prints}}}\n")
    subprocess.run(["cc", source, "-o", program], check=True)
    actual = map(int, subprocess.check_output([program]).split())
    assert dict(zip(expected, actual)) == expected
