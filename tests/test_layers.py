"""The one rule of the layers that import-linter cannot check, since it sees no compiled module."""

import ast
from pathlib import Path

import pytest

import hotpool
from hotpool import pool_core


@pytest.mark.parametrize(
    "layer", ["_errors.py", "_extras.py", "_cpython.py", "_observe/*.py", "_config/*.py"]
)
def test_the_layers_below_the_core_do_not_import_it(layer):
    imports = [
        f"{path.name}: {ast.unparse(node)}"
        for path in Path(hotpool.__file__).parent.glob(layer)
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    assert imports
    assert [line for line in imports if "pool_core" in line] == []


def test_the_stub_and_the_core_begin_each_docstring_alike():
    """Editors and the manual show the stub's, and `help` shows the core's."""

    stub = ast.parse(Path(pool_core.__file__).with_name("pool_core.pyi").read_text("utf-8"))
    pairs = {
        f"{cls.name}.{member.name}": (
            (ast.get_docstring(member) or "").partition("\n")[0],
            getattr(getattr(pool_core, cls.name), member.name).__doc__,
        )
        for cls in stub.body
        if isinstance(cls, ast.ClassDef) and not cls.name.startswith("_")
        for member in cls.body
        if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef)
        and not (member.name.startswith("_") or member.decorator_list)
    }
    assert len(pairs) > 40
    assert [name for name, (line, doc) in pairs.items() if not line or line not in doc] == []
