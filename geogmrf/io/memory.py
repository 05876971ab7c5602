"""Refuse a raster that cannot be filled in memory, before any work is done."""

from geogmrf.kernels.limits import available_bytes as available_bytes

# Peak use while one slice is solved with its std, at worst: two layers, and noise that frees every cell.
BYTES_PER_CELL = 1800
# Peak use while a stack is solved jointly, for each cell of a slice and of the margins on its two sides.
# That is with one layer, as stacks have by default. Two layers and noise take 3,000.
BYTES_PER_JOINT_CELL, STACK_MARGINS = 2100, 4
# Peak use while one tile of a chunked raster is solved, with its std.
BYTES_PER_TILE = 1_200_000_000
# The values and results of every slice stay in memory.
BYTES_PER_STORED_VALUE = 80
CELLS_PER_TILE = 512 * 512
# Peak use for one value of one draw while draws are labelled, and for the labels of a draw.
BYTES_PER_DRAWN_VALUE, BYTES_PER_DRAW = 32, 4000


def needed_bytes(n_cells: int, n_slices: int = 1) -> int:
    """The memory to fill slices of ``n_cells`` each."""
    return n_cells * (BYTES_PER_CELL + BYTES_PER_STORED_VALUE * n_slices)


def joint_bytes(n_cells: int, n_slices: int) -> int:
    """The memory to fill them together."""
    return int((n_cells**0.5 + STACK_MARGINS) ** 2) * n_slices * BYTES_PER_JOINT_CELL


def refuse_too_many_draws(n_draws: int, n_values: int) -> None:
    needed = int(n_draws) * (n_values * BYTES_PER_DRAWN_VALUE + BYTES_PER_DRAW)
    if needed and needed > (available := available_bytes()):
        raise ValueError(
            f"{n_draws:,} draws of {n_values:,} values need about {needed / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:.1f} GB is available. Take fewer at a time, with another seed for each batch."
        )


def refuse_too_large_stack(n_rows: int, n_slices: int) -> None:
    """Slices that inform each other are solved all at once."""
    if (needed := joint_bytes(n_rows, n_slices)) > (available := available_bytes()):
        raise ValueError(
            f"Filling {n_slices:,} slices together needs about {needed / 1e9:.1f} GB of memory, and "
            f"{available / 1e9:.1f} GB is available. Chunk a raster, as with raster.chunk(1024), take fewer "
            "slices at a time, or pass per_slice=True to fill each by itself."
        )


def refuse_too_large(n_cells: int, n_slices: int) -> None:
    needed, available = needed_bytes(n_cells, n_slices), available_bytes()
    if needed > available:
        raise ValueError(
            f"Filling {n_cells * n_slices:,} cells needs about {needed / 1e9:.1f} GB of memory, and "
            f"{available / 1e9:.1f} GB is available. Chunk the raster, as with raster.chunk(1024), for "
            "interpolate, fit and simulate. For condition, cross_validate and explore, select a part of it."
        )
