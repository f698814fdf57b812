"""Data flows one way through the package."""

import ast
import graphlib
from pathlib import Path

import pmprog

ORDER = ["native", "compile", "data", "model", "inference", "results", "checking", "report"]
ORDER += ["studies.scoring", "studies.validate", "studies.recalibration"]  # these serve `Fit`
ORDER += ["fit", "api", "studies", "classifier", "cli"]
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


def layer_of(module):
    places = (i for i, name in enumerate(ORDER) if f"{module}.".startswith(f"pmprog.{name}."))
    return next(places, None)


def test_no_module_imports_a_later_layer():
    layer = {m: place for m in FILES if (place := layer_of(m)) is not None}
    upward = [(m, n) for m in layer for n in imports(m) if layer.get(n, 0) > layer[m]]
    assert not upward


def test_no_imports_form_a_circle():
    order = graphlib.TopologicalSorter({module: imports(module) for module in FILES}).static_order()
    assert set(order) == set(FILES)
