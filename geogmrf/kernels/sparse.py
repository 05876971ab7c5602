"""Sparse matrices that multiply batches of vectors, on any device."""

from typing import Any

import numpy as np
from scipy import sparse

from geogmrf.kernels.device import Batch, Resident, device_of, empty_rows
from geogmrf.kernels.threads import map_ranges


def compact(matrix: Any) -> sparse.csr_array:
    """CSR with the narrowest indices that fit: half the memory traffic, and one compiled variant."""
    matrix = sparse.csr_array(matrix)
    index_type = sparse.get_index_dtype(maxval=max(*matrix.shape, matrix.nnz))
    matrix.indptr = matrix.indptr.astype(index_type, copy=False)
    matrix.indices = matrix.indices.astype(index_type, copy=False)
    return matrix


def row_range(matrix: sparse.csr_array, start: int, stop: int) -> sparse.csr_array:
    """``matrix[start:stop]`` without a copy of the entries."""
    part = sparse.csr_array((stop - start, matrix.shape[1]), dtype=matrix.dtype)
    entries = slice(matrix.indptr[start], matrix.indptr[stop])
    part.indptr = matrix.indptr[start : stop + 1] - matrix.indptr[start]
    part.indices, part.data = matrix.indices[entries], matrix.data[entries]
    return part


def with_entries(matrix: sparse.csr_array, data: Any) -> sparse.csr_array:
    """Other values in the same places. SciPy's own ``abs`` and ``astype`` sort and copy the indices."""
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def product(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """``left @ right`` on all cores. SciPy releases the GIL."""
    parts = map_ranges(lambda start, stop: row_range(left, start, stop) @ right, left.shape[0], 4 * left.nnz)
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")


def _split_rows(matrix: sparse.csr_array, longest: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """``sums`` and ``pieces`` whose product is the matrix, with at most ``longest`` entries in a piece."""
    counts = -(-np.diff(matrix.indptr) // longest)
    firsts = np.append(0, np.cumsum(counts))
    numbers = np.arange(firsts[-1])
    starts = np.repeat(matrix.indptr[:-1] - longest * firsts[:-1], counts) + longest * numbers
    indptr = np.append(starts, matrix.nnz).astype(matrix.indptr.dtype)
    return (
        sparse.csr_array((np.ones(numbers.size), numbers, firsts), (counts.size, numbers.size)),
        sparse.csr_array((matrix.data, matrix.indices, indptr), (numbers.size, matrix.shape[1])),
    )


class SparseMatrix:
    """Multiplies arrays of shape (columns,) or (columns, batch), in their precision and on their device."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = compact(matrix)
        self.shape = self.matrix.shape
        self._arrays = Resident(self.matrix.indptr), Resident(self.matrix.indices), Resident(self.matrix.data)
        self._factors: dict[int | None, list[SparseMatrix]] = {None: []}

    def __matmul__(self, vectors: Any) -> Any:
        if len(vectors) != self.shape[1] or vectors.dtype.kind != "f":
            raise ValueError(f"Expected {self.shape[1]} rows of floats, not {vectors.dtype} {vectors.shape}.")
        if vectors.ndim == 1:
            return (self @ vectors[:, None])[:, 0]
        return self.times(device_of(vectors).xp.ascontiguousarray(vectors))

    def times(
        self, x: Batch, factor: float = 0.0, base: Batch | None = None, out: Batch | None = None
    ) -> Batch:
        """``self @ x + factor * base``. ``out`` must overlap neither."""
        device = device_of(x)
        if factors := self._short_factors(device.longest_row):
            return factors[0].times(factors[1].times(x), factor, base, out)
        out = empty_rows(x, self.shape[0]) if out is None else out
        indptr, indices, data = (array.like(x) for array in self._arrays)
        if out.size:
            device.csr(indptr, indices, data, x, factor, base, out)
        return out

    def _short_factors(self, longest: int | None) -> list["SparseMatrix"]:
        """Two matrices to apply in place of this one, if a hub or a trend makes a row too long."""
        if longest is not None and longest not in self._factors:
            is_long = np.diff(self.matrix.indptr).max(initial=0) > longest
            self._factors[longest] = (
                [*map(SparseMatrix, _split_rows(self.matrix, longest))] if is_long else []
            )
        return self._factors[longest]
