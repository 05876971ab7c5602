"""What the suites share: the data folder, a stopwatch and a table printer."""

import os
import time
import tracemalloc
from pathlib import Path

import geogmrf
from geogmrf import samples

DATA = Path(os.environ.get("GEOGMRF_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def timed(function):
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def warm_up():
    """Compile the kernels, or load them, before anything is timed."""
    geogmrf.interpolate(samples.with_clouds(samples.dem()[:64, :64]))


def print_table(rows):
    """Print dictionaries as the rows of a Markdown table."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for row in rows:
        cells = [row.get(name, "") for name in columns]
        print("| " + " | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells) + " |")
    print(flush=True)
