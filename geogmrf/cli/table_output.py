"""Write a table as it was read, with the columns of a result."""

import json
import re
import secrets
import warnings
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio

from geogmrf.cli.tables import Table, free_name
from geogmrf.io.attributes import RESULT_NAMES
from geogmrf.io.tables.columns import position_columns

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
_WKB_TYPES = ("Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon")


def check_writable(table: Table, path: Path) -> None:
    """Refuse before the work what the format could not hold after it."""
    if path.suffix.lower() not in _DRIVERS:
        return
    names = pd.Index(list(dict.fromkeys([*table.fields.column_names, *RESULT_NAMES])))
    if (clashes := names[names.str.lower().duplicated(keep=False)]).size:
        raise ValueError(
            f"The output would have the columns {clashes.tolist()}, and a {path.suffix} file cannot tell "
            "apart names that differ only in case. Rename the input's, or write .csv."
        )
    if path.suffix.lower() == ".geojson" and table.shapes.crs is None:
        west, south, east, north = table.shapes.total_bounds
        if west < -180 or east > 360 or south < -90 or north > 90:
            raise ValueError(
                "The table has no CRS, and GeoJSON without one is read as longitude and latitude, which "
                "these coordinates cannot be. Pass --crs, or write .gpkg or .csv."
            )
    _encoded(table, table.fields, {}, path, n_rows=1)


def write(table: Table, result: pd.DataFrame, path: Path) -> None:
    added = {name: pa.array(result[name]) for name in RESULT_NAMES if name in result}
    is_csv = path.suffix.lower() not in _DRIVERS
    fields = table.cells if is_csv and table.cells is not None else table.fields
    # Also those that this fill lacks: an earlier fill's stds would pass for its own.
    fields = fields.select([name for name in fields.column_names if name not in RESULT_NAMES])
    if is_csv:
        fields = _with_places(table, _lists_as_json(fields))
    for name, column in added.items():
        fields = fields.append_column(name, column)
    if is_csv:
        fields.to_pandas(integer_object_nulls=True).to_csv(path, index=False)
    else:
        # GDAL does not report every failed write, and Python does.
        path.write_bytes(_encoded(table, fields, result.attrs, path))


def _lists_as_json(fields: pa.Table) -> pa.Table:
    """pandas would print them as NumPy does, rounded and cut short."""
    for number, column in enumerate(fields.columns):
        if pa.types.is_nested(column.type):
            cells = [
                own if own is None else json.dumps(own, ensure_ascii=False) for own in column.to_pylist()
            ]
            fields = fields.set_column(number, fields.field(number).name, pa.array(cells, pa.string()))
    return fields


def _with_places(table: Table, fields: pa.Table) -> pa.Table:
    """A CSV holds the geometries and the ids as columns, unless it tells them already."""
    are_points = (table.shapes.geom_type.dropna() == "Point").all()
    has_positions = are_points and position_columns(pd.DataFrame(columns=fields.column_names))
    if table.cells is None and not has_positions:
        wkt = pa.array(table.shapes.to_wkt(rounding_precision=-1), pa.string())
        fields = fields.append_column(free_name("geometry", fields.column_names), wkt)
    if not _ids_count_rows(table) and table.info["fid_column"] not in fields.column_names:
        fields = fields.append_column(_id_name(table, fields), table.ids)
    return fields


def _ids_count_rows(table: Table) -> bool:
    rows = np.arange(len(table.shapes))
    return table.ids is None or np.array_equal(table.ids, rows) or np.array_equal(table.ids, rows + 1)


def _id_name(table: Table, fields: pa.Table) -> str:
    return free_name(table.info.get("fid_column") or "fid", fields.column_names)


def _encoded(
    table: Table, fields: pa.Table, attributes: dict[Any, Any], path: Path, n_rows: int | None = None
) -> bytes:
    driver, crs = _DRIVERS[path.suffix.lower()], table.shapes.crs
    code = crs and crs.to_epsg()
    id_name, ids = _id_name(table, fields), table.ids
    geometry_name = free_name(table.info.get("geometry_name") or "geom", fields.column_names)
    if driver == "GPKG":
        options = {"FID": id_name, "GEOMETRY_NAME": geometry_name}
        given = table.info.get("layer_metadata") or {}
        # What an earlier fill noted of itself is not true of this one.
        kept = {key: value for key, value in given.items() if not key.startswith("geogmrf_")}
        if "exposure" in attributes.get("geogmrf_other_inputs", ""):
            kept.pop("units", None)  # Those of the counts.
        metadata = kept | {key: str(value) for key, value in attributes.items()}
    else:
        ids = ids if table.text_ids is None else table.text_ids
        fields = fields.drop_columns(["id"] if table.has_ids_as_field else [])
        options, metadata = {} if ids is None else {"ID_FIELD": id_name}, None
        if crs is not None and code is None:
            # GeoJSON can name a CRS only by its code. Without one, readers take longitude and latitude.
            options |= {"RFC7946": "YES", "COORDINATE_PRECISION": "15"}
    if ids is not None:
        fields = fields.append_column(id_name, ids)
    # GDAL would take a column of this name for the ids, so it goes by another until it is written.
    aliases = {"OGC_FID": secrets.token_hex(16)} if driver == "GeoJSON" else {}
    fields = fields.rename_columns([aliases.get(name, name) for name in fields.column_names])
    encoded = BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.write_arrow(
            fields.append_column(geometry_name, table.wkb).slice(0, n_rows),
            encoded,
            # A GeoPackage reserves these prefixes for its own tables.
            layer=re.sub("^(?=gpkg|sqlite_)", "layer_", path.stem),
            driver=driver,
            geometry_name=geometry_name,
            geometry_type=_geometry_type(table.wkb),
            crs=f"EPSG:{code}" if code else crs and crs.to_wkt(),
            layer_metadata=metadata,
            layer_options=options,
        )
    content = encoded.getvalue()
    for name, alias in aliases.items():
        content = content.replace(alias.encode(), name.encode())
    return content


def _geometry_type(wkb: pa.ChunkedArray) -> str:
    """From the geometries, since a shapefile of "polygons" may hold multipolygons."""
    codes = {int.from_bytes(one[1:5], "little" if one[0] else "big") for one in wkb.drop_null().to_pylist()}
    names = {
        base + number: name + suffix
        for number, name in enumerate(_WKB_TYPES, 1)
        for base, suffix in ((0, ""), (1000, " Z"))
    }
    return names.get(codes.pop(), "Unknown") if len(codes) == 1 else "Unknown"
