"""Data flows one way through the package."""

import ast
import graphlib
from pathlib import Path

import pmprog

ORDER = ["native", "compile", "data", "model", "inference", "results", "report", "fit"]
ORDER += ["api", "studies", "classifier", "cli"]
ROOT = Path(pmprog.__file__).parent
FILES = {
    ".".join(["pmprog", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for path in ROOT.rglob("*.py")
}


def imports(module):
    """Every module that it names, at the top, in a function or for type checking."""
    nodes = ast.walk(ast.parse(FILES[module].read_text("utf-8")))
    return {
        name if (name := f"{node.module}.{alias.name}") in FILES else node.module
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module in FILES
        for alias in node.names
    }


def test_no_module_imports_a_later_layer():
    layer = {m: ORDER.index(name) for m in FILES if (name := f"{m}.".split(".")[1]) in ORDER}
    upward = [(m, n) for m in layer for n in imports(m) if layer.get(n, 0) > layer[m]]
    assert not upward


def test_no_imports_form_a_circle():
    order = graphlib.TopologicalSorter({module: imports(module) for module in FILES}).static_order()
    assert set(order) == set(FILES)
