"""Divide the observations into folds."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import KDTree

from geogmrf.interface.options import check_count
from geogmrf.validation.holdout import HIDDEN_SHARE, Mask, hidden_rows
from geogmrf.validation.records import Records

K_FOLDS, HOLD_OUTS = 10, 3
# Leave-one-out hides so many sets of places in turn. Those of a set lie about seven spacings apart.
LEAVE_ONE_OUT_SETS = 50


class Folds(NamedTuple):
    labels: Any
    masks: Iterable[Mask]
    """For each label, what is hidden, of shape (slices, rows)."""
    scheme: str
    """One of them in words, with the noun first."""
    leaves_one_out: bool = False


def folds_of(records: Records, folds: Any, hide: Hashable | None, seed: int) -> Folds:
    """``folds`` and ``hide`` are those of ``cross_validate``."""
    rng, stack = np.random.default_rng(seed), records.source.stack
    if hide not in (None, "gaps", *stack.dims):
        raise ValueError(
            f"hide= takes 'gaps' or a dimension of the stack, one of {list(stack.dims)}, not {hide!r}."
        )
    is_loo = isinstance(folds, str) and folds == "loo"
    if is_loo and hide is None:
        sets = _dealt(_places_in_order(records), LEAVE_ONE_OUT_SETS, None).take(records.sites, mode="clip")
        return _partition(records, sets, None, "leave-one-out")._replace(leaves_one_out=True)
    if isinstance(folds, str) or np.ndim(folds):
        if hide is not None:
            raise ValueError("These folds say what is hidden. Leave hide= out, or give a number of folds.")
        return _partition(records, *records.labels(folds, "folds"), "fold as given")
    if folds is not None:
        check_count("folds", folds, 1)
    is_partition = not records.is_raster and folds != 1
    count = folds or (K_FOLDS if is_partition and hide != "gaps" else HOLD_OUTS)
    if hide in stack.dims:
        return _whole_steps(records, hide, count, is_partition, rng)
    if hide is None and is_partition:
        codes = _dealt(_places_in_order(records), count, None).take(records.sites, mode="clip")
        return _partition(records, codes, None, "fold of places")
    masks = (np.array(hidden_rows(records.source.graph, records.source.slices, rng)) for _ in range(count))
    return Folds(range(count), masks, "hold-out shaped like the gaps")


def _partition(records: Records, codes: NDArray[np.int64], labels: Any, scheme: str) -> Folds:
    """A row with the code -1 is never hidden."""
    codes = np.where(np.isnan(records.values), -1, codes)
    used = np.unique(codes[codes >= 0])
    return Folds(used if labels is None else labels[used], (codes == code for code in used), scheme)


def _places_in_order(records: Records) -> NDArray[np.int64]:
    """The sites that hold a value, so that near ones follow each other, whatever the order of the rows."""
    rows = np.flatnonzero(~np.isnan(records.values).all(axis=0))
    sites, first = np.unique(records.sites[rows], return_index=True)
    if records.places is not None:
        return sites[KDTree(records.places[rows[first]].cartesian, leafsize=1).indices]
    order = reverse_cuthill_mckee(records.source.graph.adjacency(), symmetric_mode=True)
    return order[np.isin(order, sites)]


def _dealt(members: NDArray[np.int64], count: int, rng: np.random.Generator | None) -> NDArray[np.int64]:
    """The fold of each member, by its number. Each run of ``count`` gives one to every fold.

    So a place seldom loses its neighbours with it, as it does by chance in random folds. ``rng`` shuffles
    each run, lest a fold keep step with a cycle.
    """
    count = min(count, members.size)
    hands = np.tile(np.arange(count), (-(-members.size // count), 1))
    folds = np.full(members.max() + 1, -1)
    folds[members] = (hands if rng is None else rng.permuted(hands, axis=1)).ravel()[: members.size]
    return folds


def _whole_steps(
    records: Records, dim: Hashable, count: int, is_partition: bool, rng: np.random.Generator
) -> Folds:
    """Every step once, or else a fifth of them in each fold."""
    stack, observed, scheme = records.source.stack, ~np.isnan(records.values), f"fold along {dim}"
    step_of = np.indices(stack.shape)[stack.dims.index(dim)].reshape(-1, 1)
    steps = np.unique(step_of[observed.any(axis=1)])
    if steps.size < 2:
        raise ValueError(f"Only one step along {dim!r} has observations, so none can be hidden.")
    if is_partition:
        return _partition(records, _dealt(steps, count, rng).take(step_of, mode="clip"), None, scheme)
    steps, size = rng.permutation(steps), max(int(HIDDEN_SHARE * steps.size), 1)
    chosen = steps.take(np.arange(count * size).reshape(count, size), mode="wrap")
    return Folds(range(count), (observed & np.isin(step_of, own) for own in chosen), scheme)
