"""Data flows one way through the package."""

import ast
from pathlib import Path

import pmprog

ORDER = [
    "native",
    "compile",
    "data",
    "model",
    "inference",
    "results",
    "studies",
    "classifier",
    "report",
]
ROOT = Path(pmprog.__file__).parent


def test_no_module_imports_a_later_layer():
    """Only a method that draws, such as `fit.report`, reaches up, and not until it is called."""
    upward = [
        f"{path.relative_to(ROOT)} imports {node.module}"
        for i, layer in enumerate(ORDER)
        for path in (ROOT / layer).rglob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ImportFrom)
        and node.module.removeprefix("pmprog.").split(".")[0] in [*ORDER[i + 1 :], "api", "cli"]
    ]
    assert not upward
