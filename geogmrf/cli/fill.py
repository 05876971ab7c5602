"""Fill the gaps in a raster, a vector layer or a CSV of points."""

import argparse
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import geogmrf
from geogmrf.cli import interrupts, large
from geogmrf.cli.arguments import add_arguments, refuse_gdal_name, refuse_options
from geogmrf.interface.dgmrf import model_of
from geogmrf.io.files import check_target, refuse_overlap, replacing

if TYPE_CHECKING:
    from geogmrf.cli.job import Inputs

__all__ = ["add_arguments", "run"]

_RASTER_SUFFIXES = (".tif", ".tiff", ".nc", ".nc4", ".zarr")
_TABLE_SUFFIXES = (".gpkg", ".geojson", ".csv")
_PASSED_ON = (
    "transform",
    "screen",
    "layers",
    "levels",
    "trend",
    "std_error",
    "seed",
    "device",
    "per_slice",
)


def run(arguments: argparse.Namespace) -> None:
    # Here, so that --help and the demo work without the geo extra.
    from geogmrf.cli.job import Inputs

    with Inputs() as inputs:
        _fill(arguments, inputs)


def _fill(arguments: argparse.Namespace, inputs: "Inputs") -> None:
    from geogmrf.cli.job import read_job

    _check_arguments(arguments)
    keywords = {name: getattr(arguments, name) for name in _PASSED_ON}
    keywords["model"] = arguments.model and geogmrf.load(arguments.model)
    # The mean of transformed data depends on the std.
    transform = arguments.transform or (arguments.model and keywords["model"].transform)
    if arguments.no_std and not (transform or arguments.exposure):
        refuse_options(
            arguments, ["std_error"], "a fill with stds or a transform, and --no-std turns stds off"
        )
    job = read_job(arguments, arguments.output.suffix.lower() in _TABLE_SUFFIXES, inputs)
    if arguments.save_model and (arguments.per_slice or job.name is None):
        raise ValueError("--save-model saves one model. Choose a --variable, and leave out --per-slice.")
    for target in filter(None, (arguments.output, arguments.save_model)):
        refuse_overlap(target, filter(None, (*inputs.paths, arguments.model)), "an input")
        check_target(target, arguments.overwrite)

    keywords = {name: value for name, value in (keywords | job.companions).items() if value is not None}
    result = geogmrf.interpolate(job.data, job.name, std=not arguments.no_std, **keywords)
    with interrupts.held(), replacing(arguments.output, arguments.overwrite) as draft:
        with large.computing(arguments.device) if job.is_lazy else nullcontext():
            _write(partial(job.write, result, draft), arguments.output)
        interrupts.check()
        if arguments.save_model:
            model_of(result).save(arguments.save_model, arguments.overwrite)


def _write(write: Callable[[], None], output: Path) -> None:
    try:
        write()
    except (OSError, RuntimeError) as error:
        # Libraries name the draft, or no file at all.
        raise OSError(f"{output} was not written: {error}. Check the free space and any quota.") from error


def _check_arguments(arguments: argparse.Namespace) -> None:
    suffix = arguments.output.suffix.lower()
    if suffix not in _RASTER_SUFFIXES + _TABLE_SUFFIXES:
        raise ValueError(
            f"The output's name must end in one of {', '.join(_RASTER_SUFFIXES)} for a raster, "
            f"or {', '.join(_TABLE_SUFFIXES)} for a table."
        )
    refuse_gdal_name(arguments.input)
    if not arguments.input.exists():
        raise FileNotFoundError(f"{arguments.input} does not exist.")
    if suffix in _TABLE_SUFFIXES:
        refuse_options(arguments, ["grid", "domain"], f"a raster output, and {arguments.output} is a table")
    if arguments.variable is not None and arguments.variable in (arguments.exposure, arguments.noise_std):
        raise ValueError(f"{arguments.variable!r} is to be filled, and cannot be its own exposure or noise.")
    if arguments.save_model:
        refuse_overlap(arguments.save_model, [arguments.output], "the output")
        refuse_overlap(arguments.output, [arguments.save_model], "the model's file")
