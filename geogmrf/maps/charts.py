"""The field along a line or through a stack, with its interval and the observations."""

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from geogmrf.maps.marginals import interval
from geogmrf.maps.marks import MARK_COLOURS
from geogmrf.maps.scenario import Scenario
from geogmrf.plotting.drawing.scales import LOG
from geogmrf.plotting.drawing.viewport import Floats
from geogmrf.plotting.style import plain

_BAND_COLOUR = "#2a86d6"


def draw_profile(ax: Axes, scenario: Scenario, profile: pd.DataFrame) -> None:
    _draw_field(ax, scenario, profile.index.to_numpy(), profile)
    ax.set_xlabel(plain(f"Distance ({scenario.layout.distance_units})"))
    ax.set_xlim(left=0)


def draw_series(ax: Axes, scenario: Scenario, series: pd.DataFrame) -> Floats:
    """Returns the x of each slice."""
    labels = series.index
    if labels.dtype.kind == "M":
        x = dates.date2num(labels)
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif labels.dtype.kind in "iuf":
        x = labels.to_numpy(float)
    else:
        x, step = np.arange(len(labels), dtype=float), -(-len(labels) // 6)
        ax.set_xticks(x[::step], [plain(label) for label in labels[::step]])
    order = np.argsort(x, kind="stable")
    _draw_field(ax, scenario, x[order], series.iloc[order])
    ax.set_xlabel(plain(labels.name))
    return x


def _draw_field(ax: Axes, scenario: Scenario, x: Floats, table: pd.DataFrame) -> None:
    quantity = scenario.quantity
    ax.set_xmargin(0.005)
    if "posterior_std" in table:
        label, lower, upper = interval(
            quantity.transform, *table[["posterior_mean", "posterior_std"]].to_numpy().T
        )
        ax.fill_between(x, lower, upper, color=_BAND_COLOUR, alpha=0.3, lw=0, label=label)
    if "posterior_mean" in table:
        ax.plot(x, table["posterior_mean"], color=_BAND_COLOUR, lw=1.2, label="mean")
    if {"filled", "is_observed"} <= set(table):
        observed, size = table["filled"].where(table["is_observed"]), 2.5 if len(table) > 150 else 6
        ax.plot(x, observed, ".", color=MARK_COLOURS["profile"], ms=size, label="observed")
    if "added" in table:
        ax.plot(x, table["added"], "o", mfc=MARK_COLOURS["added"], mec="0.1", ms=6, label="added")
    # A count of 0 has no place on a log axis.
    if quantity.transform is LOG and table.filter(["posterior_mean", "filled"]).min(axis=None) > 0:
        ax.set_yscale("log")
    ax.set_ylabel(plain(quantity.units))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=4, frameon=False, borderaxespad=0)
