"""Rules on the source that no linter holds."""

import ast
from collections import defaultdict
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def modules():
    """Each module's syntax tree, by its dotted name."""
    files = sorted((ROOT / "kimbal_dsl").rglob("*.py"))
    return {
        ".".join(file.relative_to(ROOT).with_suffix("").parts): ast.parse(file.read_text(encoding="utf-8"))
        for file in files
    }


def test_no_class_name_is_defined_twice(modules):
    homes = defaultdict(list)
    for name, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name)
    assert {name: places for name, places in homes.items() if len(places) > 1} == {}


def test_no_modules_import_each_other_in_a_circle(modules):
    """Imports inside functions and under TYPE_CHECKING count too."""
    imports = nx.DiGraph()
    for name, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                targets = {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
                imports.add_edges_from((name, target) for target in targets & modules.keys())
    assert imports.number_of_edges() > len(modules)
    assert [circle for circle in nx.strongly_connected_components(imports) if len(circle) > 1] == []
