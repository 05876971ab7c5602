"""The options of ``geogmrf fill``."""

import argparse
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from geogmrf.transforms import get_transform

CSV_OPTIONS = ("separator", "decimal", "skip_rows")


class _Once(argparse.Action):
    """For options that look as if they could be repeated. argparse would keep only the last."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, option: Any = None
    ) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{option} can be given only once")
        setattr(namespace, self.dest, value)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _transform(text: str) -> str:
    try:
        get_transform(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is none of log, sqrt and logit") from None
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=_path, metavar="IN", help="a raster, stations in NetCDF, a vector layer or a CSV"
    )
    parser.add_argument(
        "output", type=_path, metavar="OUT", help=".tif, .nc or .zarr; .gpkg or .csv for a table"
    )

    data = parser.add_argument_group("data").add_argument
    data(
        "-v",
        "--variable",
        "--column",
        action=_Once,
        metavar="NAME",
        help="what to fill, or GROUP/NAME (default for rasters: all)",
    )
    data(
        "--covariates",
        action="extend",
        nargs="+",
        metavar="NAME",
        help="variables, columns or raster files of predictors",
    )
    data(
        "--domain", action=_Once, metavar="MASK", help="'holes', a mask variable, or a raster or polygon file"
    )
    data(
        "--nodata",
        action=_Once,
        type=float,
        metavar="VALUE",
        help="a value that marks gaps and is not declared",
    )
    data(
        "--noise-std",
        action=_Once,
        metavar="STD",
        help="known measurement noise: a column, a variable, a raster file or a number",
    )
    data(
        "--exposure",
        action=_Once,
        metavar="NAME",
        help="take the values as counts among so many, and fill their rate; given as --noise-std is",
    )
    data("--transform", type=_transform, metavar="{log,sqrt,logit}", help="for skewed or bounded data")
    data("--no-screen", dest="screen", action="store_false", help="trust values that look wrong")

    table = parser.add_argument_group("tables").add_argument
    table(
        "--grid",
        metavar="SIZE",
        help="predict points or polygons on a raster: a cell size, or a template file",
    )
    table("--time", action=_Once, metavar="NAME", help="the column of dates, to fill each place on each date")
    table("--pool-dates", action="store_true", help="make one map of the rows of all dates")
    table("--layer", action=_Once, help="the layer of a GeoPackage that has several")
    table("--x", metavar="NAME", help="the CSV column of x or longitude")
    table("--y", metavar="NAME", help="the CSV column of y or latitude")
    table("--crs", help="of a table that declares none, such as EPSG:28992")
    table("--separator", metavar="MARK", help="between a CSV's cells (default: taken from the header)")
    table("--decimal", choices=[".", ","], metavar="MARK", help="a CSV's decimal mark")
    table("--encoding", help="a CSV's or a shapefile's text encoding (default: UTF-8)")
    table("--skip-rows", type=int, metavar="N", help="lines above a CSV's header")

    model = parser.add_argument_group("model").add_argument
    model("--model", type=_path, metavar="FILE", help="use a saved model, and fit nothing")
    model("--save-model", type=_path, metavar="FILE", help="save the fitted model")
    model("--layers", type=int, help="layers per level")
    model("--levels", type=int, help="1 for no coarse levels")
    model("--trend", choices=["constant", "linear"])
    model("--per-slice", action="store_true", help="fill each time, depth or band by itself")
    model("--no-std", action="store_true", help="only the mean, which is faster")
    model("--std-error", type=float, metavar="SHARE", help="Monte Carlo error of the std (default: 0.04)")
    model("--seed", type=int)
    model("--device", choices=["cpu", "cuda"])


def per_value(
    arguments: argparse.Namespace, own: Callable[[str], Any], other: Callable[[str, str], Any]
) -> dict[str, Any]:
    """The noise and the exposure. A name that ``own`` finds, such as "2020", comes before a number.

    ``other`` takes what is neither, and its option.
    """

    def resolved(text: str, option: str) -> Any:
        if (found := own(text)) is not None:
            return found
        with suppress(ValueError):
            return float(text)
        return other(text, option)

    given = {name: getattr(arguments, name) for name in ("noise_std", "exposure")}
    return {name: resolved(text, _option(name)) for name, text in given.items() if text is not None}


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def refuse_gdal_name(path: Path) -> None:
    """Such a name hides which files are read, and so must not be replaced."""
    if not path.exists() and re.match(r"\w{2,}:|/vsi", path.as_posix()):
        raise ValueError(
            f"{path} is a GDAL name or a URL, and not a file's. Give the file or its archive, and choose "
            "in it with --variable or --layer."
        )


def refuse_options(arguments: argparse.Namespace, names: Iterable[str], applies_to: str) -> None:
    for name in names:
        if (value := getattr(arguments, name)) is not None and value is not False:
            raise ValueError(f"{_option(name)} applies only to {applies_to}. Leave it out.")
