"""The shape of the package: its layers, and the typed keywords that derive from the settings."""

import ast
import importlib.util
import inspect
import runpy
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import output_loop_guard
from output_loop_guard import Detector, SettingsError, aguard, dsh_patch, guard
from output_loop_guard.transport import AsyncGuardTransport, GuardTransport

ROOT = Path(__file__).parents[1]
PACKAGE = Path(output_loop_guard.__file__).parent
LAYERS = [
    {"compression", "errors", "keywords", "settings", "testing", "text"},
    {"detect"},
    {"core"},
    {"formats"},
    {"wire"},
    {"hosts"},
    {"scan", "transformers", "transport"},
    {"cli"},
    {"__init__", "__main__"},
]


def imports(path):
    """The modules of the package that a file imports when it runs."""
    home = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for_types = {n for branch in tree.body if "TYPE_CHECKING" in ast.dump(branch)[:40] for n in ast.walk(branch)}
    for node in set(ast.walk(tree)) - for_types:
        if isinstance(node, ast.ImportFrom) and node.level:
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), home)
            folder = PACKAGE.joinpath(*module.split(".")[1:])
            for name in node.names:
                places = (folder / f"{name.name}.py", folder / name.name / "__init__.py", folder.with_suffix(".py"))
                if name.name != "__version__":
                    yield next(filter(Path.exists, places), folder / "__init__.py")


def layer(path):
    name = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    return next(number for number, names in enumerate(LAYERS) if name in names)


def test_imports_go_one_way_and_make_no_circle():
    graph = {path: set(imports(path)) for path in PACKAGE.rglob("*.py")}
    assert [(path, used) for path, uses in graph.items() for used in uses if layer(used) > layer(path)] == []
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_the_typed_keywords_are_those_of_the_settings():
    source = runpy.run_path(str(ROOT / "tools/write_keywords.py"))["source"]()
    assert (PACKAGE / "keywords.py").read_text(encoding="utf-8") == source, "run tools/write_keywords.py"


@pytest.mark.parametrize("entry", [Detector, guard, aguard, dsh_patch, GuardTransport, AsyncGuardTransport])
def test_every_entry_point_takes_settings_and_typed_keywords(entry):
    *others, keywords = inspect.signature(entry).parameters.values()
    assert "settings" in [parameter.name for parameter in others]
    assert "SettingsKeywords" in str(keywords.annotation)
    with pytest.raises(SettingsError, match="did you mean 'sensitivity'"):
        entry(*[[]] * (entry in (guard, aguard)), sensitivty="eager")
