"""From the arguments of ``geogmrf fill`` to the data, their companions, and a way to write the result."""

import argparse
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from geogmrf.cli import geotiff, large, rasters, table_output, tables
from geogmrf.cli.arguments import CSV_OPTIONS, per_value, refuse_gdal_name, refuse_options
from geogmrf.cli.geotiff_layout import layout_of
from geogmrf.cli.raster_files import RasterFile, open_raster
from geogmrf.io.datasets import from_dataset, raster_names
from geogmrf.io.stations.recognition import station_dim

_TABLE_OPTIONS = ("x", "y", "crs", "encoding", "time", "pool_dates", *CSV_OPTIONS)


class Inputs(ExitStack):
    """The files that a run reads. Leaving closes them."""

    def __init__(self) -> None:
        super().__init__()
        self.paths: list[Path] = []

    def raster(self, path: Path) -> RasterFile | None:
        if (source := open_raster(path)) is not None:
            self.paths += source.files
            for dataset in source.groups.values():
                self.enter_context(dataset)
        return source


@dataclass
class Job:
    data: Any
    name: Hashable | None
    """None for all of a Dataset."""
    companions: dict[str, Any]
    write: Callable[[Any, Path], None]

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.data, xr.Dataset) and bool(self.data.chunks)


def read_job(arguments: argparse.Namespace, writes_table: bool, inputs: Inputs) -> Job:
    """Some files can be read as a raster or as a table, so what is asked for decides."""
    path = arguments.input
    tables.refuse_unread_parquet(path)
    if not writes_table and arguments.grid is None:
        source = inputs.raster(path)
        if source is None or (source.driver == "XYZ" and not source.answers_to(arguments.variable)):
            raise ValueError(
                f"Neither GDAL nor xarray opens {path} as a raster. "
                "If it is a table, write .gpkg, .geojson or .csv, or pass --grid."
            )
        return _raster_job(arguments, source, inputs)
    layers = tables.find_layers(path)
    # GDAL reads a NetCDF file of stations as a layer of points too, but loses its dates.
    source = inputs.raster(path) if not layers or tables.is_netcdf(path) else None
    if source is not None and _holds_station_series(source, arguments.variable):
        if writes_table:
            raise ValueError(
                f"{path} holds an array of stations, so the output's name must end in .nc or .zarr."
            )
        return _gridded_stations_job(arguments, source, inputs)
    if not layers and source is not None and source.driver != "XYZ":
        refuse_options(arguments, ["grid"], f"a table of points, and {path} is a raster")
        raise ValueError(f"{path} is a raster, so the output's name must end in .tif, .nc or .zarr.")
    inputs.paths += tables.layer_files(path)
    return _table_job(arguments, layers, inputs)


def _raster_job(arguments: argparse.Namespace, source: RasterFile, inputs: Inputs) -> Job:
    refuse_options(arguments, _TABLE_OPTIONS, "a table")
    dataset, variable = source.select(arguments.variable)

    def own(text: str) -> Any:
        return text if text in dataset else source.find(text)

    companions = _companions(arguments, own, arguments.layer, inputs)
    companions |= per_value(arguments, own, lambda text, _: _raster_file(Path(text), inputs).only_raster())
    for text in filter(None, (arguments.exposure, arguments.noise_std)):
        if source.answers_to(arguments.variable) and own(text) is not None:
            raise ValueError(f"The band {text!r} would itself be filled. Choose another with --variable.")
    is_geotiff = geotiff.is_geotiff(arguments.output)
    name = rasters.name_to_fill(dataset, variable, companions, is_geotiff or arguments.save_model is not None)
    if arguments.nodata is not None:
        rasters.declare_nodata(dataset, name, companions, arguments.nodata)
    write = partial(rasters.write, context=None if name is None else dataset)
    if is_geotiff:
        if name is None:
            raise ValueError(
                "A GeoTIFF holds one variable. Choose it with --variable, or write .nc or .zarr."
            )
        raster = from_dataset(dataset, name, {})[0]
        units = None if arguments.exposure else raster.attrs.get("units")
        write = partial(geotiff.write, layout=layout_of(raster), units=units)
    data = large.in_chunks(dataset) if large.is_large(dataset, name, arguments.per_slice) else dataset
    return Job(data, name, companions, write)


def _holds_station_series(source: RasterFile, variable: str | None) -> bool:
    if source.driver is not None:
        return False
    dataset, name = source.select(variable)
    array = from_dataset(dataset, raster_names(dataset, {})[0] if name is None else name, {})[0]
    return array.ndim > 1 and station_dim(array) is not None


def _gridded_stations_job(arguments: argparse.Namespace, source: RasterFile, inputs: Inputs) -> Job:
    refuse_options(arguments, _TABLE_OPTIONS, "a table")
    dataset, name = source.select(arguments.variable)
    name = from_dataset(dataset, name, {})[0].name
    if arguments.nodata is not None:
        rasters.declare_nodata(dataset, name, {}, arguments.nodata)
    companions, write = _onto_grid(arguments, arguments.layer, inputs)
    # The library refuses a name that the Dataset lacks.
    companions |= per_value(arguments, lambda text: text if text in dataset else None, lambda text, _: text)
    return Job(dataset, name, companions, write)


def _table_job(arguments: argparse.Namespace, layers: tables.Layers, inputs: Inputs) -> Job:
    if arguments.time is None:
        refuse_options(arguments, ["per_slice"], "a stack of rasters, or a table with --time")
    else:
        refuse_options(arguments, ["pool_dates"], "a table without --time")
    table, frame = tables.read(arguments, layers)
    keywords = tables.per_row(arguments, table.fields.column_names)
    keywords["time"] = False if arguments.pool_dates else arguments.time
    if arguments.grid is not None:
        companions, write = _onto_grid(arguments, None if layers else arguments.layer, inputs)
        # Stations may have their own values of a raster covariate.
        for name in {raster.name for raster in companions["covariates"] or ()} - set(frame):
            if name in table.fields.column_names:
                frame[name] = table.frame([name])[name]
        return Job(frame, arguments.variable, companions | keywords, write)
    if not layers:
        refuse_options(arguments, ["layer"], "a file with layers")
    table_output.check_writable(table, arguments.output)
    companions = {"covariates": arguments.covariates}
    return Job(frame, arguments.variable, companions | keywords, partial(table_output.write, table))


def _onto_grid(
    arguments: argparse.Namespace, layer: str | None, inputs: Inputs
) -> tuple[dict[str, Any], Callable[[Any, Path], None]]:
    """The companions with the grid, and the way to write its rasters. ``layer`` is for the domain."""
    template, layout = None, None
    try:
        grid: Any = float(arguments.grid)
    except ValueError:
        template = _raster_file(Path(arguments.grid), inputs)
        grid = template.any_raster()
        layout = layout_of(grid) if geotiff.is_geotiff(arguments.output) else None
    companions = _companions(arguments, lambda text: template and template.find(text), layer, inputs)
    write = partial(geotiff.write, layout=layout) if geotiff.is_geotiff(arguments.output) else rasters.write
    return companions | {"grid": grid}, write


def _companions(
    arguments: argparse.Namespace, own: Callable[[str], Any], layer: str | None, inputs: Inputs
) -> dict[str, Any]:
    """``own`` looks a name up among the variables, which come before files. ``layer`` is for the domain."""

    def covariate(text: str) -> Any:
        found = own(text)
        return _raster_file(Path(text), inputs).only_raster() if found is None else found

    text = arguments.domain
    domain = text if text in (None, "holes") else own(text)
    if text is not None and domain is None:
        if Path(text).exists() and tables.find_layers(Path(text)):
            inputs.paths.extend(tables.layer_files(Path(text)))
            domain, layer = tables.read_shapes(Path(text), layer), None
        else:
            domain = _raster_file(Path(text), inputs).only_raster()
    if layer is not None:
        refuse_options(arguments, ["layer"], "an input or a --domain with layers")
    return {"covariates": arguments.covariates and [*map(covariate, arguments.covariates)], "domain": domain}


def _raster_file(path: Path, inputs: Inputs) -> RasterFile:
    refuse_gdal_name(path)
    tables.refuse_unread_parquet(path)
    if not path.exists():
        raise FileNotFoundError(f"{str(path)!r} is no variable of a raster, and no file. Check the name.")
    if (source := inputs.raster(path)) is None:
        raise ValueError(f"Neither GDAL nor xarray opens {path} as a raster. Give a raster file.")
    return source
