"""Whether the stated uncertainty matches the errors."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from geogmrf.plotting.style import new_figure, plain

_MOST_POINTS = 5000


def plot_calibration(
    calibration: pd.Series, predictions: pd.DataFrame, transform: str | None, units: str
) -> Figure:
    figure = new_figure(9, 4.4)
    curve, scatter = figure.subplots(1, 2)
    curve.plot(calibration.index, calibration, marker=".")
    curve.set(xlabel="Probability of the interval", ylabel="Hidden values inside it", title="Calibration")
    curve.set(xlim=(0, 1), ylim=(0, 1))
    curve.text(0.04, 0.93, "intervals too wide", color="0.4")
    curve.text(0.96, 0.04, "intervals too narrow", color="0.4", ha="right")
    for axis in (curve.xaxis, curve.yaxis):
        axis.set_major_formatter(PercentFormatter(1))

    shown = predictions.sample(min(len(predictions), _MOST_POINTS), random_state=0)
    suffix = plain(f" ({units})" if units else "")
    scatter.scatter(
        shown["prediction"], shown["truth"], s=8, alpha=0.8 if len(shown) < 500 else 0.25, linewidths=0
    )
    scatter.set(xlabel=f"Posterior mean{suffix}", ylabel=f"Hidden value{suffix}", title="Predictions")
    if transform == "log":
        scatter.set(xscale="log", yscale="log")
        scatter.tick_params(axis="x", which="both", labelrotation=45)
    limits = min(*scatter.get_xlim(), *scatter.get_ylim()), max(*scatter.get_xlim(), *scatter.get_ylim())
    scatter.set(xlim=limits, ylim=limits)
    for ax in (curve, scatter):
        ax.plot([0, 1], [0, 1], transform=ax.transAxes, color="0.5", linestyle="--", linewidth=1)
        ax.set_box_aspect(1)
    return figure
