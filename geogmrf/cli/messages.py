"""Put an error or a warning in one line, with its way out in the command line's terms."""

import re

_KEYWORDS = ("domain", "grid", "model", "transform", "levels", "device", "noise_std", "std_error", "exposure")

# The library's advice, which is for Python, and what takes its place.
_ADVICE = {
    r"ask to overwrite it": "pass --overwrite",
    r"Make it a gap with data\.where\(data != (\S+)\), or": r"Make it a gap with --nodata \1, or",
    r"Make them gaps with data\.where\S+": "Make them gaps with --nodata inf or --nodata -inf.",
    r"Chunk the raster, as with .*": "Install geogmrf[dask], which fills it in tiles.",
    r"with interp_like or rio\.reproject_match": "as with gdalwarp",
    r"Set it with rio\.write_crs, or drop it": "Correct it in the file",
    r"give it units": "give it units: rio edit-info FILE --bidx 1 --units UNIT",
    r" with assign_coords, or pass graph=\S+\)": "",
    r", or (pass|give) graph=[^.]*": "",
    r" For a covariate that names classes, use .*": " Give classes as columns of 0 and 1.",
    r"time=('.*' to fill each date, or) time=False": r"--time \1 --pool-dates",
    r", or convert them with pandas\.to_datetime\S+ \S+\)": "",
    r"interpolate takes it with coordinates .* makes rasters of it": "Write .nc or .zarr, or pass --grid",
    r"transform=None": "no transform",
    r" and method='likelihood'": "",
    r"layers, levels, trend and method": "--layers, --levels and --trend",
    r"per_slice=True": "--per-slice",
    r" geogmrf\.suspects lists them\.": "",
    r"screen=False": "--no-screen",
    r"To insist on it, pass covariates=.*": "",
    r"transform='(logit\(\S+\))'": r"--transform '\1'",
    r"Load the raster, fill": "Fill",
    # An example of a call adds nothing here.
    r"(, as in| with) (\(|[\w.]+\().*?\)(?=, (and|or) |\.( |$))": "",
    r" with (reindex or interp|drop_duplicates|np\.arctan2)": "",
}


def one_line(error: Exception) -> str:
    if isinstance(error.__cause__, Exception) and "See previous exception" in str(error):
        return one_line(error.__cause__)  # rasterio keeps GDAL's words there.
    message = " ".join(str(error).split()) or type(error).__name__
    if isinstance(error, ModuleNotFoundError):
        return f"{message}. Reading and writing files needs the extra: pip install 'geogmrf[geo]'."
    for pattern, advice in _ADVICE.items():
        message = re.sub(pattern, advice, message)
    # The library names a table's rows by their index, which counts from 0.
    message = re.sub(r" at (\d+)(?=(, [^;]+?)? \(about )", lambda at: f" in row {int(at[1]) + 1}", message)
    for keyword in _KEYWORDS:
        option = f"--{keyword.replace('_', '-')}"
        message = re.sub(rf"(?<![\w/'-]){keyword}=(?:'(\w+)')?", rf"{option} \1", message)
        if "_" in keyword:
            message = re.sub(rf"(?<![\w/'-]){keyword}\b", option, message)
    return re.sub(r" +(?=[ ,]|\.( |$))", "", message).rstrip()
