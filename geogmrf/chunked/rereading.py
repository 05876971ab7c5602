"""Read a Dask array a second time. Otherwise Dask holds all of it from one pass to the next.

``dask.graph_manipulation.bind`` is meant for this, but does not rename the tasks of a rechunk or a slice.
"""

from collections.abc import Sequence
from typing import Any

import dask.array as da
from dask._task_spec import convert_legacy_graph
from dask.base import clone_key
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef


def reread(array: da.Array, purpose: str, shared: Sequence[da.Array], after: Sequence[da.Array]) -> da.Array:
    """The same array from tasks of its own, which wait for ``after``.

    Those of ``shared`` arrays, and data that are in memory already, are not copied.
    """
    wanted = list(flatten(array.__dask_keys__()))
    tasks = convert_legacy_graph(dict(array.dask.cull(set(wanted))))
    name, shared_names = clone_key(array.name, purpose), {one.name for one in shared}
    renamed: dict[Any, Any] = {}
    while wanted:
        key = wanted.pop()
        own_name = key[0] if isinstance(key, tuple) else key
        is_in_memory = key not in tasks or isinstance(tasks[key], DataNode)
        if not (is_in_memory or key in renamed or own_name in shared_names):
            renamed[key] = clone_key(key, purpose)
            wanted += tasks[key].dependencies

    gate = f"wait-{name}"
    awaited = [TaskRef(key) for one in after for key in flatten(one.__dask_keys__())]
    copies: dict[Any, Any] = {gate: Task(gate, _first, None, *awaited)}
    for key, new in renamed.items():
        copies[new] = tasks[key].substitute(renamed, key=new)
        if after and not tasks[key].dependencies & renamed.keys():
            copies[new] = Task(new, _first, copies[new], TaskRef(gate))
    inputs: list[Any] = [array, *after]
    graph = HighLevelGraph.from_collections(name, copies, inputs)
    return da.Array(graph, name, array.chunks, meta=array)


def _first(value: Any, *awaited: Any) -> Any:
    return value
