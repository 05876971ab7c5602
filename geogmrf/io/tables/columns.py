"""Read numbers and positions from the columns of a table."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geogmrf.io.cleaning import checked_noise, refuse_empty, refuse_sentinels
from geogmrf.io.memory import available_bytes
from geogmrf.io.rasters.companions import named_covariates

if TYPE_CHECKING:
    from geopandas import GeoSeries

Floats = NDArray[np.float64]

# Peak use for a row, or for a cell of a grid, which is nearly all gap and so costs more than a raster's.
BYTES_PER_PLACE = 3000
MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
PLANAR_NAMES = {"x": ("x", "easting"), "y": ("y", "northing")}
DEGREE_NAMES = {"x": ("lon", "long", "lng", "longitude"), "y": ("lat", "latitude")}


def refuse_too_many(count: int, noun: str, remedy: str) -> None:
    needed, available = count * BYTES_PER_PLACE, available_bytes()
    if needed > available:
        raise ValueError(
            f"{count:,} {noun} are too many for memory: they need about {needed / 1e9:,.1f} GB, and "
            f"{available / 1e9:.1f} GB is available. {remedy}"
        )


def numeric_column(frame: pd.DataFrame, name: Hashable) -> Floats:
    """A column as floats with NaN gaps. Numbers that are stored as text are read."""
    if not isinstance(name, Hashable) or name not in frame.columns:
        raise ValueError(f"There is no column {name!r}. Choose from {list(frame.columns)}.")
    if frame[name].ndim > 1:
        raise ValueError(f"Several columns are named {name!r}. Rename all but one.")
    return _numbers(frame[name], f"The column {name!r}")


def column_to_fill(frame: pd.DataFrame, name: Hashable) -> Floats:
    if isinstance(name, Hashable) and isinstance(frame.dtypes.get(name), pd.CategoricalDtype):
        raise TypeError(
            f"The column {name!r} holds classes, which have no average. Fill the share of each class, as in "
            "(column == code).where(column.notna()), or convert a quantity with astype(float)."
        )
    values = numeric_column(frame, name)
    refuse_empty(values, f"The column {name!r}")
    return values


def _numbers(cells: pd.Series, label: str) -> Floats:
    if cells.dtype.kind not in "biuf":
        text = cells.astype("string").str.strip()
        text = text.mask(text.str.lower().isin(MISSING_WORDS))
        unread = text[text.notna() & pd.to_numeric(text, errors="coerce").isna()]
        if unread.size:
            raise TypeError(
                f"{label} must hold numbers, but row {unread.index[0]} has {unread.iloc[0]!r:.60}. "
                "Correct such cells, or make them gaps with pandas.to_numeric(..., errors='coerce'). "
                "For a covariate that names classes, use .astype('category')."
            )
        cells = text.astype("Float64")
    numbers = cells.to_numpy(np.float64, na_value=np.nan, copy=True)
    refuse_sentinels(numbers, label)
    return numbers


def _companion(frame: pd.DataFrame, given: Any, label: str) -> Floats:
    """A column's name, or one value a row. A Series is matched by its index."""
    if isinstance(given, str):
        return numeric_column(frame, given)
    if np.shape(given) != (len(frame),):
        raise ValueError(
            f"{label} has shape {np.shape(given)}. Give a column's name, or {len(frame)} values."
        )
    cells = given if isinstance(given, pd.Series) else pd.Series(given, frame.index)
    if not cells.index.equals(frame.index):
        if not cells.index.is_unique or not frame.index.isin(cells.index).all():
            raise ValueError(f"{label} has another index than the table. Reindex it, or pass its .values.")
        cells = cells.reindex(frame.index)
    return _numbers(cells, label)


def _column_names(covariates: Any) -> list[Any] | None:
    """None if the covariates are given as arrays."""
    names = [covariates] if isinstance(covariates, str) else covariates
    are_names = isinstance(names, list | tuple | pd.Index) and all(np.isscalar(name) for name in names)
    return list(names) if are_names else None


def table_covariates(frame: pd.DataFrame, covariates: Any, column: Hashable) -> dict[str, Floats]:
    if (names := _column_names(covariates)) is not None:
        if column in names:
            raise ValueError(f"{column!r} is the column to fill, so it cannot be a covariate. Leave it out.")
        return {key: values for name in names for key, values in _covariate_columns(frame, name).items()}
    named = named_covariates(covariates, 1)
    return {name: _companion(frame, given, f"The covariate {name!r}") for name, given in named.items()}


def _covariate_columns(frame: pd.DataFrame, name: Any) -> dict[str, Floats]:
    """A categorical column gives one of zeros and ones for each class after the first."""
    if not isinstance(frame.dtypes.get(name), pd.CategoricalDtype):
        return {str(name): numeric_column(frame, name)}
    cells = frame[name].cat.remove_unused_categories()
    return {
        f"{name}={kind}": np.where(cells.isna(), np.nan, cells == kind) for kind in cells.cat.categories[1:]
    }


def refuse_missing_classes(frame: pd.DataFrame, covariates: Any, rows: NDArray[np.bool_]) -> None:
    for name in _column_names(covariates) or ():
        if frame[name].dtype == "category" and (missing := np.count_nonzero(frame[name].isna()[rows])):
            raise ValueError(
                f"The class of {name!r} is missing in {missing} rows, and is needed in all of them. "
                "Give them a class of their own, or drop those rows."
            )


def refuse_empty_covariates(columns: Mapping[str, Floats]) -> None:
    for name, values in columns.items():
        if np.isnan(values).all():
            raise ValueError(f"The covariate {name!r} has no value. Check it, or leave it out.")


def table_noise(frame: pd.DataFrame, noise_std: Any) -> float | Floats | None:
    if noise_std is None:
        return None
    if np.ndim(noise_std) == 0 and not isinstance(noise_std, str):
        return float(checked_noise(noise_std))
    return checked_noise(_companion(frame, noise_std, "noise_std"))


def in_fixed_order(
    rows: NDArray[np.intp], nodes: NDArray[np.int64], columns: Iterable[Any]
) -> NDArray[np.intp]:
    """Sort rows by their node and contents, so that the table's order leaves no trace in the answer."""
    keys = [column[rows] for column in columns if np.ndim(column)]
    return rows[np.lexsort([*keys, nodes[rows]])]


def position_columns(frame: pd.DataFrame) -> tuple[Hashable, Hashable, bool] | None:
    """The names of the x and y columns, and whether they are longitude and latitude."""
    for names in (PLANAR_NAMES, DEGREE_NAMES):
        x, y = ([name for name in frame.columns if str(name).lower() in names[axis]] for axis in "xy")
        if len(x) == len(y) == 1:
            return x[0], y[0], names is DEGREE_NAMES
    return None


def table_geometry(frame: pd.DataFrame) -> "GeoSeries | None":
    """A table's geometries or, if it has none, the points in its columns of coordinates."""
    name = getattr(frame, "active_geometry_name", None) or "geometry"
    has_shapes = name in frame.columns and frame[name].dtype.name == "geometry"
    columns = None if has_shapes else position_columns(frame)
    if not has_shapes and columns is None:
        return None
    import geopandas

    if columns is None:
        return geopandas.GeoSeries(frame[name], copy=True)
    x, y = (numeric_column(frame, axis) for axis in columns[:2])
    points = geopandas.points_from_xy(x, y, crs="EPSG:4326" if columns[2] else None)
    points[np.isnan(x + y)] = None
    while name in frame.columns:  # It holds something else, such as text.
        name = f"{name}_"
    return geopandas.GeoSeries(points, frame.index, name=name)


def required_geometry(frame: pd.DataFrame) -> "GeoSeries":
    geometry = table_geometry(frame)
    if geometry is None:
        raise TypeError(
            "The table has no geometry. Pass a GeoDataFrame, name two columns x and y or lon and lat, "
            "or give graph=."
        )
    return geometry
