"""The one rule of the layers that import-linter cannot check, since it sees no compiled module."""

import ast
from pathlib import Path

import pytest

import hotpool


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
