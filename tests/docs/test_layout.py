"""The shape that CONTRIBUTING.md promises. import-linter checks the order of the folders."""

import graphlib
from collections import Counter, defaultdict
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[2]


def test_no_folder_holds_over_fifteen_modules():
    modules = [path for top in ("pipeline", "sdk/headwater") for path in (ROOT / top).rglob("*.py")]
    counts = Counter(path.parent for path in modules if path.name != "__init__.py")
    assert {folder.name for folder, count in counts.items() if count > 15} <= {"cli", "queries"}


def test_no_import_circle_crosses_folders():
    graph = grimp.build_graph("headwater", "headwater_pipeline", cache_dir=None)

    def folder(module):
        """A package's own loose modules each stand alone."""
        parent = module.rpartition(".")[0]
        is_package = any((ROOT / top / module.replace(".", "/")).is_dir() for top in ("pipeline", "sdk"))
        return module if is_package or "." not in parent else parent

    imports = defaultdict(set)
    for module in graph.modules:
        imports[folder(module)] |= {folder(each) for each in graph.find_modules_directly_imported_by(module)} - {
            folder(module)
        }
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 40
