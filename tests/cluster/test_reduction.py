import operator

import dask
import dask.array
import pytest
from dask.task_spec import Task

from proxflow.cluster.reduction import FAN_IN, Outcome, reduction


def joined(letters, name="join"):
    blocks = [Task(None, Outcome, letter, None, operator.add) for letter in letters]
    return reduction(name, len(blocks)).bind(blocks)


@pytest.mark.parametrize("blocks", [1, 2, FAN_IN + 1, FAN_IN**2 + 3])
def test_a_tree_of_any_depth_keeps_the_order(blocks):
    letters = [chr(48 + block) for block in range(blocks)]
    graph = joined(letters)
    (outcome,) = dask.get(graph.tasks, graph.root)
    assert outcome.unwrap() == "".join(letters)
    assert max(len(task.dependencies) for task in graph.tasks.values()) <= FAN_IN


def test_passes_share_one_array_reduction_and_no_key(monkeypatch):
    built, build = [], dask.array.reduction
    monkeypatch.setattr(dask.array, "reduction", lambda *a, **k: built.append(1) or build(*a, **k))
    first, second = joined("ab", "once"), joined("cd", "once")
    assert len(built) == 1
    assert not first.tasks.keys() & second.tasks.keys()
    assert [dask.get(g.tasks, g.root)[0].unwrap() for g in (first, second)] == ["ab", "cd"]
