"""Read the vector layers and CSV points of ``geogmrf fill``."""

import argparse
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import geopandas
import pandas as pd
import pyarrow as pa
import pyogrio
import pyproj

from geogmrf.cli import archives, text
from geogmrf.cli.arguments import CSV_OPTIONS, per_value, refuse_options
from geogmrf.io.tables.columns import DEGREE_NAMES, numeric_column, position_columns
from geogmrf.io.tables.dates import holds_dates

# By the name that --layer takes: what GDAL opens, and the layer in that.
Layers = dict[str, tuple[str, str]]


@dataclass
class Table:
    """A file's features. They stay in Arrow, since NumPy has no form for some, such as integers with gaps."""

    fields: pa.Table
    shapes: geopandas.GeoSeries
    wkb: pa.ChunkedArray
    """The geometries as stored. ``shapes`` have no curves."""
    ids: pa.ChunkedArray | None = None
    info: dict[str, Any] = field(default_factory=dict)
    """From ``pyogrio.read_info``."""
    cells: pa.Table | None = None
    """A CSV's text, for writing it as one again."""
    text_ids: pa.Array | None = None
    """Those of GeoJSON features, if they are no integers."""
    has_ids_as_field: bool = False
    """Whether the field "id" is only GDAL's copy of those."""

    def frame(self, names: Iterable[str]) -> geopandas.GeoDataFrame:
        """The geometries and some of the columns."""
        columns = {name: _series(self.fields[name]) for name in names}
        geometry = free_name("geometry", columns)
        return geopandas.GeoDataFrame(columns | {geometry: self.shapes.values}, geometry=geometry)


def _series(column: pa.ChunkedArray) -> pd.Series:
    return (column.cast(pa.int8()) if pa.types.is_boolean(column.type) else column).to_pandas()


def free_name(name: str, taken: Iterable[str]) -> str:
    """To GDAL, names that differ only in case are the same."""
    folded = {other.lower() for other in taken}
    while name.lower() in folded:
        name += "_"
    return name


def find_layers(path: Path) -> Layers:
    """Of the file itself, or else of what it holds if it is an archive."""
    if own := _layer_names(str(path)):
        return {name: (str(path), name) for name in own}
    layers: Layers = {}
    for member, source in archives.members(path).items():
        # A shapefile's index and table open too, and the parts of a geodatabase only as their folder.
        if member.parent.suffix.lower() == ".gdb":
            source = source.rpartition("/")[0]
        if member.suffix.lower() not in (".shx", ".dbf"):
            layers |= {str(member.parent / name): (source, name) for name in _layer_names(source)}
    return layers


def _layer_names(path: str) -> list[str]:
    """Those with geometries, or else the others. There are none in a CSV, which GDAL would read loosely."""
    try:
        layers = pyogrio.list_layers(path)
        if not len(layers) or pyogrio.read_info(path, layer=layers[0][0])["driver"] == "CSV":
            return []
    except pyogrio.errors.DataSourceError:
        return []
    return [name for name, geometry_type in layers if geometry_type] or [name for name, _ in layers]


def is_netcdf(path: Path) -> bool:
    names = _layer_names(str(path))
    return bool(names) and pyogrio.read_info(path, layer=names[0])["driver"] == "netCDF"


def refuse_unread_parquet(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) == b"PAR1" and not _layer_names(str(path)):
                raise ValueError(
                    f"{path} is Parquet, which the GDAL in pyogrio was built without. "
                    "Convert it to a GeoPackage, as with ogr2ogr or QGIS."
                )


def layer_files(path: Path) -> list[Path]:
    """The file, and those that it points to if it is a VRT. pyogrio does not list them."""
    if path.suffix.lower() != ".vrt":
        return [path]
    sources = ElementTree.parse(path).iter("SrcDataSource")
    return [path, *(folder / str(source.text) for source in sources for folder in (Path(), path.parent))]


def _chosen_layer(path: Path, layers: Layers, layer: str | None) -> tuple[str, str]:
    if layer is None and len(layers) == 1:
        return next(iter(layers.values()))
    if layer not in layers:
        raise ValueError(f"{path} has the layers {list(layers)}. Choose one with --layer.")
    return layers[layer]


def read_shapes(path: Path, layer: str | None) -> geopandas.GeoDataFrame:
    source, layer = _chosen_layer(path, find_layers(path), layer)
    shapes = pyogrio.read_dataframe(source, layer=layer, columns=[])
    if not isinstance(shapes, geopandas.GeoDataFrame):
        raise ValueError(f"{path} has no geometries. Give a file of polygons, or a raster.")
    return shapes


def read(arguments: argparse.Namespace, layers: Layers) -> tuple[Table, geopandas.GeoDataFrame]:
    """The whole table, and the part of it that the fill takes."""
    table = _read_layer(arguments, layers) if layers else _read_text(arguments)
    frame = table.frame(_used_columns(arguments, table.fields.column_names))
    for name in _date_columns(table, arguments):
        if name not in frame:
            frame[name] = _series((table.fields if table.cells is None else table.cells)[name])
    if arguments.nodata is not None:
        cells = frame[arguments.variable]
        frame[arguments.variable] = cells.mask(pd.to_numeric(cells, errors="coerce") == arguments.nodata)
    return table, frame


def per_row(arguments: argparse.Namespace, names: list[str]) -> dict[str, Any]:
    """The noise and the exposure, each a number or one of the columns ``names``."""
    return per_value(arguments, lambda text: text if text in names else None, partial(_column, names))


def _used_columns(arguments: argparse.Namespace, names: list[str]) -> list[str]:
    # On a grid the covariates are rasters, and otherwise columns.
    covariates = [] if arguments.grid else arguments.covariates or []
    return [
        _column(names, arguments.variable, "--column"),
        *(_column(names, name, "--covariates") for name in covariates),
        *(name for name in per_row(arguments, names).values() if isinstance(name, str)),
    ]


def _date_columns(table: Table, arguments: argparse.Namespace) -> list[str]:
    """Without --time, those that may hold dates, so that a series is not pooled unasked."""
    names = table.fields.column_names
    if arguments.time is not None:
        return [_column(names, arguments.time, "--time")]
    firsts = {name: _series(table.fields[name].drop_null()[:1000]) for name in names}
    return [name for name, cells in firsts.items() if holds_dates(name, cells)]


def _read_layer(arguments: argparse.Namespace, layers: Layers) -> Table:
    refuse_options(arguments, CSV_OPTIONS, "a CSV file")
    path = arguments.input
    source, layer = _chosen_layer(path, layers, arguments.layer)
    info = pyogrio.read_info(source, layer=layer)
    if info["driver"] != "ESRI Shapefile":
        refuse_options(arguments, ["encoding"], "a CSV file or a shapefile")
    # Arrow holds only UTF-8, and GDAL recodes a shapefile that declares no encoding only if it is told one.
    encoding = arguments.encoding or (None if info["encoding"] == "UTF-8" else info["encoding"])
    encoding = encoding if info["driver"] == "ESRI Shapefile" else None
    # JSON has no dates. GDAL would rewrite any text that looks like one.
    options = {"DATE_AS_STRING": "YES"} if info["driver"] == "GeoJSON" else {}
    meta, stored = pyogrio.read_arrow(
        source, layer=layer, encoding=encoding, return_fids=True, datetime_as_string=True, **options
    )
    # Positions, because a field may have the name of the ids or of the geometry.
    fields = stored.select(range(1, 1 + len(meta["fields"])))
    for number, column in enumerate(fields.columns):
        if pa.types.is_dictionary(column.type):  # The codes of a field's domain are the indices.
            fields = fields.set_column(number, fields.field(number).name, column.combine_chunks().indices)
    if info["geometry_type"] is None:
        x, y = _position_names(fields.column_names, arguments)
        positions = pd.DataFrame({name: _series(fields[name]) for name in (x, y)})
        xs, ys = (pd.Series(numeric_column(positions, name), name=name) for name in (x, y))
        shapes = _points(xs, ys, arguments)
        return Table(fields, shapes, _wkb(shapes), stored[0], info)
    refuse_options(arguments, ["x", "y"], "a table without geometries")
    shapes = read_shapes(path, arguments.layer).geometry
    if arguments.crs is not None:
        if shapes.crs is not None and not shapes.crs.equals(arguments.crs, ignore_axis_order=True):
            raise ValueError(
                f"{path} declares the CRS {shapes.crs.name!r}, and --crs names another. "
                "Leave --crs out, or correct the file."
            )
        shapes = shapes.set_crs(arguments.crs, allow_override=True)
    table = Table(fields, shapes, stored[1 + fields.num_columns], stored[0], info)
    if info["driver"] == "GeoJSON" and "id" in fields.column_names:
        _read_text_ids(table, path, source)
    return table


def _read_text_ids(table: Table, path: Path, source: str) -> None:
    """GDAL reads ids that are no integers as the field "id", unless a property has that name."""
    if source != str(path):  # In an archive the two cannot be told apart, so both are written.
        table.text_ids = table.fields["id"] if pa.types.is_string(table.fields["id"].type) else None
        return
    document = json.loads(path.read_bytes())
    features = document.get("features", [document])
    ids = [feature.get("id") for feature in features]
    if any(isinstance(own, str) for own in ids):
        table.text_ids = pa.array([own if own is None else str(own) for own in ids])
        table.has_ids_as_field = not any("id" in (feature.get("properties") or ()) for feature in features)


def _read_text(arguments: argparse.Namespace) -> Table:
    cells = text.read_cells(arguments)
    shapes = None if arguments.x or arguments.y else text.geometries(cells, arguments.crs)
    positions = list(_position_names(list(cells), arguments)) if shapes is None else []
    numeric = [*positions, *_used_columns(arguments, list(cells))]
    numbers = {name: text.numbers(cells[name], arguments.decimal) for name in numeric}
    if shapes is None:
        shapes = _points(numbers[positions[0]], numbers[positions[1]], arguments)
    fields = {name: text.typed(own, arguments.decimal) for name, own in cells.items()}
    fields |= {name: pa.array(own) for name, own in numbers.items() if pa.types.is_string(fields[name].type)}
    as_text = {name: pa.array(own, pa.string()) for name, own in cells.items()}
    if arguments.decimal == ",":  # The result's columns have points.
        as_text |= {name: fields[name] for name in numeric}
    return Table(pa.table(fields), shapes.reset_index(drop=True), _wkb(shapes), cells=pa.table(as_text))


def _position_names(names: list[str], arguments: argparse.Namespace) -> tuple[str, str]:
    x, y, _ = position_columns(pd.DataFrame(columns=names)) or (None, None, False)
    x, y = arguments.x or x, arguments.y or y
    if x is None or y is None:
        raise ValueError(
            f"No coordinates were found among {names}. Name them with --x and --y, "
            "or pass --skip-rows if that is not the header."
        )
    if x == y:
        raise ValueError(f"The column {x!r} cannot be both coordinates. Name two with --x and --y.")
    return _column(names, str(x), "--x"), _column(names, str(y), "--y")


def _points(x: pd.Series, y: pd.Series, arguments: argparse.Namespace) -> geopandas.GeoSeries:
    in_degrees = str(x.name).lower() in DEGREE_NAMES["x"] and str(y.name).lower() in DEGREE_NAMES["y"]
    crs = arguments.crs or (pyproj.CRS.from_epsg(4326) if in_degrees else None)
    return geopandas.GeoSeries.from_xy(x, y, crs=crs).where(x.notna() & y.notna())


def _column(names: list[str], name: str | None, option: str) -> str:
    if name is None or name not in names:
        cause = "A column must be named" if name is None else f"There is no column {name!r}"
        raise ValueError(f"{cause}. Pass {option} with one of {names}.")
    return name


def _wkb(shapes: geopandas.GeoSeries) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(shapes.to_wkb(), pa.binary())])
