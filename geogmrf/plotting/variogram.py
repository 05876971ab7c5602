"""A model's variogram against the data's."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from geogmrf.plotting.style import new_figure, plain


def plot_variogram(
    table: pd.DataFrame, title: str, distance_units: str, units: str, transform: str | None, ax: Axes | None
) -> Figure:
    ax = ax or new_figure(6.4, 4.4).subplots()
    distance, sizes = table["distance"], 10 + 40 * (table["pairs"] / table["pairs"].max()) ** 0.5
    ax.scatter(distance, table["data"], sizes, "black", label="Data, sized by pairs", zorder=3)
    (line,) = ax.plot(distance, table["model"], label="Model")
    band = ax.fill_between(distance, table["lower"], table["upper"], label="90% of simulations")
    band.set(color=line.get_color(), alpha=0.2, linewidth=0)
    squared = f"{units}²" if units.isalpha() else f"({units})²"
    scale = f" on the {transform} scale" if transform else f" ({squared})" if units not in ("", "1") else ""
    ax.set(xlabel=plain(f"Distance ({distance_units})"), ylabel=plain(f"Semivariance{scale}"), title=title)
    ax.set(xlim=(0, None), ylim=(0, None))
    ax.legend(loc="best", frameon=False)
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure
