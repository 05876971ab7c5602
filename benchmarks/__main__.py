"""python -m benchmarks [SUITE ...]: score and time geogmrf beside its peers, as Markdown tables."""

import argparse
from importlib import import_module

SUITES = (
    "rasters",
    "cuts",
    "speed",
    "files",
    "graphs",
    "points",
    "gridding",
    "areas",
    "rain",
    "stacks",
    "maps",
    "chunked",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)} (default: all)")

if __name__ == "__main__":
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}")
    for suite in suites:
        print(f"## {suite}\n", flush=True)
        import_module(f"benchmarks.{suite}").run()
