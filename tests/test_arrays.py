import copy
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from offramp.arrays import record_type, records, settled
from offramp.arrays.kernels import kernel
from offramp.arrays.logarithms import take_log2
from offramp.arrays.named import named
from offramp.arrays.references import referenced
from offramp.arrays.streams import Stream, draw, key_of


class Inner(NamedTuple):
    scale: float
    grid: np.ndarray


@referenced
class Outer(NamedTuple):
    absent: None
    inner: Inner
    totals: np.ndarray


class Row(NamedTuple):
    count: int
    ready: bool
    size_kb: float


ROW = record_type(count=int, ready=bool, size_kb=float)


@kernel
def add_corner(outer):
    outer.totals[0] += outer.inner.scale * outer.inner.grid[1, 2]


def test_a_reference_follows_replaced_and_copied_arrays():
    first = Outer(None, Inner(0.5, np.arange(6.0).reshape(2, 3)), np.zeros(1))
    add_corner(first)
    wider = first._replace(inner=Inner(2.0, np.arange(8.0).reshape(2, 4)))
    copies = copy.deepcopy(first), pickle.loads(pickle.dumps(first))
    for one in (wider, *copies):
        add_corner(one)
    assert [one.totals[0] for one in (first, *copies)] == [2.5 + 12, 5, 5]


def test_a_reference_changes_its_kind_with_an_array_and_refuses_a_strided_one():
    floats = Outer(None, Inner(1.0, np.ones((2, 3))), np.zeros(1))
    assert floats.kind != floats._replace(totals=np.zeros(1, np.float32)).kind
    with pytest.raises(TypeError, match="by reference"):
        floats._replace(totals=np.zeros(4)[::2]).kind  # noqa: B018


def test_settled_rows_are_the_same_rows():
    rows = records(2, ROW, count=3, size_kb=[1, 2])
    (fixed := settled(rows, count=3)).size_kb += 1
    assert fixed.tolist() == rows.tolist() == [(3, False, 2.0), (3, False, 3.0)]


def test_compiled_rows_are_the_tuples_that_python_makes():
    rows = records(
        4, ROW, count=[0, -1, 2**62, 7], ready=[1, 0, 1, 0], size_kb=[0, -0.0, 2, np.inf]
    )
    made = kernel(lambda kind_id, rows: named(kind_id, rows))(id(Row), rows)
    assert repr(made) == repr([Row(*row) for row in rows.tolist()])
    assert set(made) == set(rows.tolist())


def test_compiled_logarithms_agree_with_numpy():
    values = np.append(2.0 ** np.random.default_rng(0).uniform(-60, 60, 5000), [1, 0.5, 2**0.5])
    kernel(lambda values: take_log2(values))(found := values.copy())
    assert found == pytest.approx(np.log2(values), abs=1e-13, rel=0)


def test_draws_are_uniform_and_unrelated_across_numbers_blocks_streams_and_seeds():
    numbers, key = np.arange(50_000), key_of(0, Stream.WORKLOAD)
    others = key_of(0, Stream.POLICY), key_of(1, Stream.WORKLOAD)
    series = [draw(key, 0, 6 * numbers + nth) for nth in range(6)]
    series += [draw(key, 1, 6 * numbers), *(draw(other, 0, 6 * numbers) for other in others)]
    assert min(stats.kstest(one, "uniform").pvalue for one in series) > 0.001
    assert np.abs(np.corrcoef(series) - np.eye(len(series))).max() < 4 / len(numbers) ** 0.5
