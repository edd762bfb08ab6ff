import graphlib

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("reread", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "reread.ledger.tools" in imports["reread.ledger.ledger"]
    # A circle raises `CycleError`, which names its modules.
    graphlib.TopologicalSorter(imports).prepare()
