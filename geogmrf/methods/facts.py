"""What a result records of how it was made. Nothing is computed that is still lazy."""

import json
import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geogmrf.interface.dgmrf import DGMRF
from geogmrf.io.devices import on_host
from geogmrf.io.edits import is_unedited
from geogmrf.io.rasters.axes import spatial_dims
from geogmrf.model.storage import model_from_json
from geogmrf.plotting.contents import Quantity, quantity_in, result_in


@dataclass(frozen=True)
class Facts:
    attributes: Mapping[Hashable, Any]
    """Text formats hold every one as text."""
    quantity: Quantity
    models: list[DGMRF]
    """One, or one for each slice."""
    kind: str
    """"raster", "grid" for a table or stations that were put on one, "table" or "nodes"."""
    shape: tuple[int, ...]
    """Of one map, as the result is now."""
    n_slices: int
    counts: tuple[int, int, int] | None
    """Of the values that were observed, filled and left empty. None if they are not computed yet."""
    is_lazy: bool
    """Whether it is still to be computed."""

    @classmethod
    def of(cls, data: Any, column: Hashable | None) -> "Facts":
        data = on_host(_opened(Path(data).expanduser()) if isinstance(data, str | os.PathLike) else data)
        result = result_in(data, column)
        if result is None:
            raise ValueError("This is no result of geogmrf.interpolate. Pass the whole result, or its file.")
        # A GeoTIFF's bands, or one variable of several, hold what a result otherwise holds itself.
        holders = [
            name
            for name in getattr(data, "data_vars", ())
            if name == "band_data" or str(name).endswith("_filled")
        ]
        own = [data[name].attrs for name in holders if len(holders) == 1 or name == f"{column}_filled"]
        attributes = own[0] if own and result is not data else data.attrs
        if not {"geogmrf_model", "geogmrf_slice_models"} & attributes.keys():
            raise ValueError(
                "The result has lost the attributes that say how it was made. Pass it as it came, or the "
                "path of a NetCDF, Zarr or GeoTIFF file, or of a GeoPackage from geogmrf fill."
            )
        texts = map(json.dumps, _model_documents(attributes))
        models = [DGMRF.of(model_from_json(text, "The model in the result's attributes")) for text in texts]
        mean = result["posterior_mean"]
        is_lazy = isinstance(mean, xr.DataArray) and bool(mean.chunks) and not is_unedited(mean)
        counts = None if is_lazy or "is_observed" not in result else _counts(result)
        return cls(attributes, quantity_in(result), models, *_layout(result, attributes), counts, is_lazy)

    @property
    def format_version(self) -> int:
        """Of the model's text, which tells the results of earlier releases."""
        return int(_model_documents(self.attributes)[0]["version"])

    @property
    def inputs(self) -> list[str]:
        return json.loads(self.attributes.get("geogmrf_other_inputs", "[]"))

    def count(self, name: str) -> int:
        """0 if the attribute is not there."""
        return int(sum(self.numbers(name)))

    def numbers(self, name: str) -> list[float]:
        """An attribute, which may be a number, several, or their text. Empty if it is not there."""
        held = self.attributes.get(name, ())
        return [
            float(one)
            for one in (re.findall(r"[^][(){},\s]+", held) if isinstance(held, str) else np.ravel(held))
        ]


def _model_documents(attributes: Mapping[Hashable, Any]) -> list[Any]:
    return json.loads(attributes.get("geogmrf_slice_models") or f"[{attributes['geogmrf_model']}]")


def _opened(path: Path) -> Any:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if (suffix := path.suffix.lower()) in (".gpkg", ".geojson", ".json", ".shp"):
        from geogmrf.io.tables.attributes import read_table

        return read_table(path)
    engines = {".tif": "rasterio", ".tiff": "rasterio", ".zarr": "zarr"}
    return xr.open_dataset(path, engine=engines.get(suffix))


def _counts(result: Any) -> tuple[int, int, int]:
    is_observed, is_empty = result["is_observed"] == 1, np.isnan(result["posterior_mean"])
    n_observed, n_empty = int(is_observed.sum()), int((is_empty & ~is_observed).sum())
    return n_observed, is_observed.size - n_observed - n_empty, n_empty


def _layout(result: Any, attributes: Mapping[Hashable, Any]) -> tuple[str, tuple[int, ...], int]:
    if isinstance(result, pd.DataFrame):
        return "table", (len(result),), 1
    mean = result["posterior_mean"]
    if "geogmrf_grid_shape" not in attributes or mean.ndim < 2:
        return "nodes", mean.shape, 1
    shape = tuple(mean.sizes[dim] for dim in spatial_dims(mean))
    is_gridded = "graph" in json.loads(attributes.get("geogmrf_other_inputs", "[]"))
    return "grid" if is_gridded else "raster", shape, mean.size // int(np.prod(shape))
