"""Find a raster's coordinate reference system, wherever it is named, and hold it as a CF grid mapping."""

import math
import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import xarray as xr

if TYPE_CHECKING:
    from pyproj import CRS

WKT_ATTRIBUTES = ("spatial_ref", "crs_wkt")
# Whatever these hold, pyproj reads: WKT, PROJ text or a code.
TEXT_ATTRIBUTES = (
    *WKT_ATTRIBUTES,
    *("crs", "esri_pe_string", "epsg_code", "EPSG_code", "epsg", "pyproj_srs"),
    *("proj4", "proj4text", "proj4string", "proj4_string", "proj4_params", "proj_params"),
)
_MARKS = {*WKT_ATTRIBUTES, "grid_mapping_name", "GeoTransform", "gcps", "rpcs"}
# They are no length on the ground, so a range in them suits no other CRS.
MERCATOR_UNITS = "Mercator m"


def _named_mapping(raster: xr.DataArray | xr.Dataset) -> str | None:
    """Of the extended form, "osgb: x y wgs84: lat lon", the mapping that is for the raster's axes."""
    named = raster.encoding.get("grid_mapping", raster.attrs.get("grid_mapping"))
    if not isinstance(named, str):
        return None
    _, *parts = re.split(r"(\S+?)\s*:", named)
    mappings = dict(zip(parts[::2], map(str.split, parts[1::2]), strict=True))
    for_axes = [name for name, coordinates in mappings.items() if set(coordinates) & set(raster.dims)]
    return [*for_axes, *mappings, named.strip()][0]


def _is_mapping(variable: xr.Variable) -> bool:
    return (
        variable.ndim < 2
        and bool(_MARKS & variable.attrs.keys())
        or (variable.ndim == 0 and any(key in variable.attrs for key in TEXT_ATTRIBUTES))
    )


def grid_mapping_name(raster: xr.DataArray | xr.Dataset) -> Hashable | None:
    """The coordinate that holds the raster's CRS or affine transform."""
    if (named := _named_mapping(raster)) in raster.coords:
        return named
    return next((name for name, held in raster.coords.variables.items() if _is_mapping(held)), None)


def select_raster(dataset: xr.Dataset, name: Hashable) -> xr.DataArray:
    """A variable with its CRS, which plain indexing loses unless that is a scalar coordinate."""
    if name not in dataset.variables:
        raise ValueError(f"There is no variable {name!r}. Choose from {list(dataset.data_vars)}.")
    raster = dataset[name]
    mapping: Hashable | None = _named_mapping(raster) or _named_mapping(dataset)
    if mapping not in dataset.variables and grid_mapping_name(raster) is None:
        mappings = [
            other for other, held in dataset.variables.items() if held.size == 1 and _is_mapping(held)
        ]
        mapping = mappings[0] if len(mappings) == 1 else None
    if mapping in dataset.variables and mapping not in raster.coords:
        return raster.assign_coords({mapping: xr.Variable((), 0, dataset[mapping].attrs)})
    texts = {key: dataset.attrs[key] for key in TEXT_ATTRIBUTES if key in dataset.attrs}
    if not texts or any(key in raster.attrs for key in TEXT_ATTRIBUTES):
        return raster
    return raster.assign_attrs(texts)


def _horizontal_text(raster: xr.DataArray | xr.Dataset) -> str:
    name = grid_mapping_name(raster)
    attributes = {} if name is None else raster[name].attrs
    text = next(
        (str(attributes[key]) for key in (*WKT_ATTRIBUTES, "grid_mapping_name") if key in attributes), ""
    )
    return re.split(r"VERT_?CR?S\[|TARGETCRS\[", text)[0]


def degrees_per_unit(raster: xr.DataArray | xr.Dataset) -> float | None:
    """Of a geographic CRS in grads or radians. None for any other."""
    radians = re.findall(r'\b(?:ANGLE)?UNIT\["[^"]*",\s*([-+.\deE]+)', _horizontal_text(raster))
    # The last unit is that of the axes. An earlier one may be the prime meridian's.
    degrees = math.degrees(float(radians[-1])) if radians and crs_units(raster) == "degrees" else 1
    return None if math.isclose(degrees, 1, rel_tol=1e-4) else degrees


def crs_units(raster: xr.DataArray | xr.Dataset) -> str | None:
    """Degrees, a unit of length, or None without a CRS. Read from the text, so filling needs no pyproj."""
    if not (text := _horizontal_text(raster)):
        return None
    if re.search(r"GEO[GD]CR?S\[|latitude_longitude", text) and not re.search(r"PROJCR?S\[", text):
        return "degrees"
    if is_mercator(text):
        return MERCATOR_UNITS
    if re.search(r'UNIT\["[^"]*foot', text, re.IGNORECASE):
        return "ft"
    return "km" if re.search(r'UNIT\["kilomet', text, re.IGNORECASE) else "m"


def is_mercator(text: str) -> bool:
    """Whether a CRS's text names the projection whose scale grows without bound with latitude."""
    return "mercator" in text.lower() and not re.search("(transverse|oblique).mercator", text.lower())


def units_of_crs(crs: "CRS | None") -> str:
    """Those in which the distances between points are measured."""
    if crs is None or not crs.axis_info:
        return "map units"
    if crs.is_geographic or is_mercator(crs.to_wkt()):
        return "km" if crs.is_geographic else MERCATOR_UNITS
    return crs.axis_info[0].unit_name.replace("kilo", "k").replace("metre", "m")


def crs_in(attributes: Mapping[Any, Any]) -> "CRS | None":
    """The first CRS that the attributes name in a way that can be read."""
    import pyproj

    for key in (key for key in TEXT_ATTRIBUTES if key in attributes):
        with suppress(pyproj.exceptions.CRSError):
            # The old "+init=epsg:" form is deprecated, and names the same system.
            text = attributes[key]
            return pyproj.CRS(
                text.removeprefix("+init=") if isinstance(text, str) and " " not in text else text
            )
    with suppress(pyproj.exceptions.CRSError, KeyError):
        return pyproj.CRS.from_cf(
            {key: value for key, value in attributes.items() if key not in WKT_ATTRIBUTES}
        )
    return None


def read_crs(raster: xr.DataArray | xr.Dataset) -> "CRS | None":
    name = grid_mapping_name(raster)
    if name is None or crs_units(raster) is None:
        return None
    if (crs := crs_in(raster[name].attrs)) is None:
        raise ValueError(f"The CRS in {name!r} cannot be read. Set it with rio.write_crs, or drop it.")
    return crs
