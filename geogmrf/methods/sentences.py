"""Each function says one thing of a result, or gives "" where that does not apply."""

from collections.abc import Callable

import numpy as np

from geogmrf.interface.notes import UNCOUNTED
from geogmrf.methods.facts import Facts
from geogmrf.model import point_defaults
from geogmrf.transforms import get_transform

_SCALES = {"log": "natural logarithm", "sqrt": "square root"}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _n_together(facts: Facts) -> int:
    return facts.count("geogmrf_slices_together")


def opening(facts: Facts) -> str:
    quantity = facts.quantity
    subject = quantity.with_units("the " * quantity.is_rate + (quantity.name or "the data"))
    software = str(facts.attributes.get("source", "geogmrf")).partition(", from ")[0]
    action = (
        f"We mapped {subject} onto a grid" if facts.kind == "grid" else f"We filled the gaps in {subject}"
    )
    return f"{action} with {software}, using the random seed {facts.attributes['geogmrf_seed']}."


def extent(facts: Facts) -> str:
    sizes = " × ".join(f"{size:,}" for size in facts.shape)
    if facts.kind in ("table", "nodes"):
        held = f"{sizes} {'rows' if facts.kind == 'table' else 'values'}"
    else:
        held = f"{_counted(facts.n_slices, 'slice')} of " * (facts.n_slices > 1) + f"{sizes} cells"
    if facts.counts is None:
        return f"The result has {held}" + ", which are not yet computed or counted" * facts.is_lazy + "."
    observed, filled, empty = facts.counts
    parts = [f"{observed:,} observed", f"{filled:,} filled"]
    if facts.kind == "grid":
        parts = [f"{observed:,} that hold a station"] * bool(observed) + [f"{filled:,} predicted"]
    return f"The result has {held}: {_listed(parts + [f'{empty:,} left empty'] * bool(empty))}."


def footprints(facts: Facts) -> str:
    n_stations, n_polygons = facts.count("geogmrf_stations"), facts.count("geogmrf_polygons")
    said = [
        f"The data came from {_counted(n_stations, 'station')}, each at its own position." * bool(n_stations),
        f"The values of {_counted(n_polygons, 'polygon')} were taken as means over their areas."
        * bool(n_polygons),
    ]
    return " ".join(filter(None, said))


def screening(facts: Facts) -> str:
    if str(facts.attributes.get("geogmrf_screened")) == UNCOUNTED:
        subject = "Any isolated values"
    elif count := facts.count("geogmrf_screened"):
        subject = f"Of all the data, {_counted(count, 'isolated value')}"
    else:
        return ""
    kept = "Such values are still reported as observed."
    return f"{subject} that departed far from those around steered neither the fit nor the fill. {kept}"


def added(facts: Facts) -> str:
    is_added = "added observations" in facts.inputs
    return "Further values were added afterwards, and are not counted as observed." * is_added


def counts(facts: Facts) -> str:
    return (
        "The data were Poisson counts with a known exposure. We modelled the logarithm of their rate, "
        "approximated its posterior by expectation propagation (Minka 2001), and report rates."
    ) * ("exposure" in facts.inputs)


def transform(facts: Facts) -> str:
    if (name := facts.models[0].transform) is None or "exposure" in facts.inputs:
        return ""
    family, _, shift = name.removesuffix(")").partition("(")
    shifted = f" (with {shift} added to y and to 1 − y)" * bool(shift)
    return (
        f"We modelled the {_SCALES.get(family, family)} of the values{shifted}, "
        "and report the moments of the posterior on the original scale."
    )


def censoring(facts: Facts) -> str:
    scale = get_transform(facts.models[0].transform)
    bounds = [f"{float(scale.inverse(np.array(bound))):g}" for bound in scale.bounds if np.isfinite(bound)]
    return (
        f"Any value of exactly {' or '.join(bounds)} was treated as censored, by expectation propagation "
        "(Minka 2001)."
    ) * bool(bounds and facts.format_version > 1)


def field(facts: Facts) -> str:
    model = facts.models[0]
    layer = model.levels[0].layers[0]
    if model.is_continuous:
        smoothnesses = _listed([f"{part.smoothness:g}" for part in layer.parts])
        is_stretched = any(own.levels[0].layers[0].anisotropy != 1 for own in facts.models)
        return (
            f"The field was a Gaussian process whose covariance is a sum of Matérn parts of smoothness "
            f"{smoothnesses}{', with geometric anisotropy' * is_stretched}."
        )
    depths = sorted({len(own.levels[0].layers) for own in facts.models})
    layers = "".join(f"{depth} or " for depth in depths[:-1]) + _counted(depths[-1], "layer")
    kind = "The field was a deep Gaussian Markov random field"
    if not model.is_directional:
        return f"{kind} on a graph (Sidén and Lindsten 2020; Oskarsson et al. 2022), with {layers}."
    if len(model.levels) == 1:
        return f"{kind} (Sidén and Lindsten 2020) with {layers} and a learned anisotropy."
    return (
        f"{kind} (Sidén and Lindsten 2020), extended to a sum of {len(model.levels)} levels of "
        f"resolution, each with its own range and anisotropy. The finest had {layers}."
    )


def roughness(facts: Facts) -> str:
    levels = [level for model in facts.models for level in model.levels]
    varies = any(own.roughness_exponent or getattr(own.layers[0], "roughness_weight", 0) for own in levels)
    return "Its variance followed the local roughness of the observations." * varies


def mean(facts: Facts) -> str:
    trends = {"constant": "a constant", "linear": "a linear trend"}
    trend = " or ".join(trends[name] for name in sorted({model.trend for model in facts.models}))
    if _n_together(facts) > 1:
        trend += " over the map, which differed between slices,"
    if not (names := facts.attributes.get("covariates")):
        return f"Its mean was {trend.rstrip(',')}."
    names = str(names).split(", ")
    effects, stds = (facts.numbers(f"covariate_coefficient{end}") for end in ("s", "_stds"))
    said = f"Its mean was {trend} plus a linear regression on {_listed(names)}."
    if len(effects) != len(names):
        return said + " The coefficients could differ between slices." * (facts.n_slices > 1)
    each = [
        f"{effect:.3g} ± {std:.2g} for {name}" for name, effect, std in zip(names, effects, stds, strict=True)
    ]
    scale = " on the modelled scale" * bool(facts.models[0].transform)
    return f"{said} The effect of one unit{scale} (posterior mean ± standard deviation) was {_listed(each)}."


def cokriging(facts: Facts) -> str:
    names = str(facts.attributes.get("geogmrf_covariates_with_gaps", ""))
    if names and "geogmrf_grid_shape" not in facts.attributes:
        return (
            f"Some covariates had gaps ({names}). Rows that lacked one were answered by a second model of "
            "the same kind without them, whose parameters are not given here."
        )
    return f"Covariates with gaps ({names}) were offered for cokriging." * bool(names)


def areas(facts: Facts) -> str:
    if not facts.count("geogmrf_areas"):
        return ""
    size = ""
    if len(facts.models) == 1 and not _n_together(facts):
        size = f", with a standard deviation of {facts.models[0].noise_std:.3g}"
        size += " on the modelled scale" * bool(facts.models[0].transform)
    is_exact = not ({"exposure", "noise_std"} & set(facts.inputs) or any(facts.numbers("geogmrf_noise_std")))
    return (
        f"Each polygon also had independent variation of its own{size}, which counted as part of its value."
        + " Observed values were taken as exact." * is_exact
    )


def noise(facts: Facts) -> str:
    if "exposure" in facts.inputs:
        return ""
    said, model = "Measurement noise was Gaussian, with", facts.models[0]
    carried = ", carried over to the modelled scale" * bool(model.transform)
    if known := facts.numbers("geogmrf_noise_std"):
        return f"{said} a given standard deviation of {known[0]:.3g}{carried}."
    if "noise_std" in facts.inputs:
        return f"{said} standard deviations given for individual observations{carried}."
    if facts.count("geogmrf_areas") or (
        facts.count("geogmrf_polygons") and not facts.count("geogmrf_stations")
    ):
        return ""
    if len(facts.models) > 1:
        return f"{said} its own standard deviation in each slice."
    if not model.noise_std:
        return "The model had no measurement noise."
    scale = " on the modelled scale" * bool(model.transform)
    return f"{said} a standard deviation in the model of {model.noise_std:.3g}{scale}."


def slices(facts: Facts) -> str:
    if (count := _n_together(facts)) > 1 and facts.models[0].is_continuous:
        return (
            f"All {count:,} slices shared one spatial model. Slices along one ordered dimension, such as "
            "time, were coupled by splitting the field into parts that last and parts whose correlation "
            "decays exponentially, with shares estimated from the data, and solved by a Kalman smoother."
        )
    if count > 1:
        return (
            f"All {count:,} slices shared one spatial model. Each had its own mean and variance, and they "
            "informed each other as far as the data showed them to be correlated."
        )
    if len(facts.models) > 1:
        return "Each slice was filled by itself, with its own model."
    return "Each slice was filled by itself, with the same model." * (facts.n_slices > 1)


def fitting(facts: Facts) -> str:
    model = facts.models[0]
    if not model.history:
        return "The parameters were given, and held fixed."
    vecchia = "a block Vecchia approximation (Vecchia 1988; Stein et al. 2004)"
    if model.method == "elbo":
        criterion = "the evidence lower bound"
    elif model.is_directional:
        criterion = f"{vecchia} of the likelihood, under weak priors"
    elif model.is_continuous:
        criterion = f"the restricted likelihood, or beyond {point_defaults.DENSE_FIT} places {vecchia} of it"
        criterion += ", under weak priors"
    else:
        criterion = "the restricted likelihood, or on a large graph an estimate of it"
    said = f"The parameters had been estimated by maximising {criterion}, and were then held fixed."
    return said + " That fit was a separate step, and may have used other data." * facts.count(
        "geogmrf_model_given"
    )


def inference(facts: Facts) -> str:
    if facts.models[0].is_continuous:
        most = point_defaults.DENSE_SERIES if _n_together(facts) > 1 else point_defaults.DENSE_POSTERIOR
        return (
            "Means and standard deviations came from kriging, in local neighbourhoods beyond "
            f"{most:,} observed places."
        )
    said = "The posterior mean was solved for by conjugate gradients."
    if error := facts.numbers("geogmrf_std_error"):
        said += (
            " Standard deviations were estimated from simulations (Papandreou and Yuille 2010), aiming at a "
            f"median Monte Carlo error of {100 * error[0]:g}% in the gaps."
        )
    return said


def tiles(facts: Facts) -> str:
    return (
        "The raster was held in chunks, so if large it is solved in tiles, which approximate the posterior."
        * facts.count("geogmrf_chunked")
    )


PARAGRAPHS: list[list[Callable[[Facts], str]]] = [
    [opening, extent, footprints, screening, added],
    [counts, transform, censoring, field, roughness, mean, cokriging, areas, noise, slices],
    [fitting, inference, tiles],
]
