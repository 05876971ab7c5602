"""Models as versioned JSON. docs/model-format.md describes the format."""

import json
import sys
from dataclasses import MISSING, asdict, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from geogmrf.model.parameters import GraphLayer, Layer, Model, PointLayer, RasterLayer
from geogmrf.transforms import get_transform

FORMAT = "geogmrf-model"
VERSION = 2
MAX_SPACING = 4**12


def model_to_json(model: Model, indent: int | None = None) -> str:
    document = {"format": FORMAT, "version": VERSION, "model": asdict(model)}
    return json.dumps(document, indent=indent, allow_nan=False, default=lambda array: array.tolist())


def model_from_json(text: str | bytes, origin: str) -> Model:
    """``origin`` names the text in errors."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{origin} is truncated, or is not a geogmrf model ({error}). Save the model again."
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{origin} is not a geogmrf model. Pass a file that DGMRF.save wrote.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{origin} has format version {version}, which is newer than this geogmrf reads ({VERSION}). "
            "Upgrade geogmrf."
        )
    try:
        # Version 2 only adds to version 1.
        if version not in (1, VERSION):
            raise ValueError(f"its version is {version!r}")
        model = _build(Model, document.get("model"), "model")
        _check(model)
    except ValueError as error:
        raise ValueError(f"{origin} is damaged: {error}. Save the model again.") from error
    return model


def _build(kind: Any, value: Any, where: str) -> Any:
    """Make a value of an annotated type from parsed JSON."""
    if kind is Layer:  # type: ignore[misc]
        kind, value = _layer(value)
    kind = get_origin(kind) if is_dataclass(get_origin(kind)) else kind
    if isinstance(kind, UnionType):
        present = next(option for option in get_args(kind) if option is not NoneType)
        return None if value is None else _build(present, value, where)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        hints = get_type_hints(kind)
        required = {f.name for f in fields(kind) if f.default is MISSING and f.default_factory is MISSING}
        if wrong := (value.keys() - hints.keys()) | (required - value.keys()):
            raise ValueError(f"{where} has unknown or missing fields {sorted(wrong)}")
        return kind(**{name: _build(hints[name], item, f"{where}.{name}") for name, item in value.items()})
    if get_origin(kind) is tuple and isinstance(value, list):
        kinds = get_args(kind)
        kinds = kinds[:1] * len(value) if kinds[-1] is Ellipsis else kinds
        if len(kinds) == len(value):
            return tuple(_build(k, item, where) for k, item in zip(kinds, value, strict=True))
    if kind is float and type(value) in (int, float) and abs(value) <= sys.float_info.max:
        return float(value)
    if kind is not float and type(value) is kind:
        return value
    raise ValueError(f"{where} cannot be {value!r:.40}")


def _layer(document: Any) -> tuple[type, Any]:
    """Its type, and its fields. Files may list those of the other type too, at their defaults."""
    if not isinstance(document, dict):
        return GraphLayer, document
    if "parts" in document:
        return PointLayer, document
    is_raster = document.get("weights") is not None
    unused = {"gamma": 0.5, "bias": 0.0} if is_raster else {"weights": None}
    own = {name: value for name, value in document.items() if name not in unused or value != unused[name]}
    return RasterLayer if is_raster else GraphLayer, own


def _check(model: Model) -> None:
    """Refuse values that no fit gives, and that would crash a solve or change its answer."""
    levels, layers = model.levels, [layer for level in model.levels for layer in level.layers]
    if not levels or not all(level.layers for level in levels):
        raise ValueError("it needs at least one level, each with a layer")
    get_transform(model.transform)
    spacings = [level.spacing for level in levels]
    rules = {
        "its layers must all be a raster's or all a graph's": len(set(map(type, layers))) == 1,
        "a model of points has one layer": not model.is_continuous or len(layers) == 1,
        "a graph's model has one level and a constant trend": model.is_directional
        or (len(levels) == 1 and model.trend == "constant"),
        "the levels' spacings must be rising powers of 2, from 1": spacings[0] == 1
        and spacings == sorted(set(spacings))
        and all(spacing.bit_count() == 1 and spacing <= MAX_SPACING for spacing in spacings),
        "scale must be positive": model.scale > 0,
        "noise_std must not be negative": model.noise_std >= 0,
        "trend must be 'constant' or 'linear'": model.trend in ("constant", "linear"),
        "method must be 'likelihood' or 'elbo'": model.method in ("likelihood", "elbo"),
        "cell_size must be positive": min(model.cell_size or (1,)) > 0,
        "roughness_unit must be positive": all(level.roughness_unit > 0 for level in levels),
        "roughness_exponent must lie from 0 to 1": all(
            0 <= level.roughness_exponent <= 1 for level in levels
        ),
        "each layer needs |beta| below alpha": all(
            isinstance(layer, PointLayer) or abs(layer.beta) < layer.alpha for layer in layers
        ),
        "a layer's gamma or weights are impossible, or its covariance is": all(map(_is_possible, layers)),
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise ValueError(broken[0])


def _is_possible(layer: GraphLayer | RasterLayer | PointLayer) -> bool:
    if isinstance(layer, PointLayer):
        parts = [min(one.std, one.range) > 0 and one.smoothness in (0.5, 1.5, 2.5) for one in layer.parts]
        return (
            all(parts or [False]) and min(layer.micro_std, layer.anisotropy - 1, layer.roughness_weight) >= 0
        )
    if isinstance(layer, GraphLayer):
        return 0 <= layer.gamma <= 1
    # These make the layer positive definite.
    (xx, yy, xy), corners = layer.diffusion, sum(layer.weights[2:])
    return layer.beta < 0 and min(xx, yy) > 0 and xy * xy < xx * yy and 2 * corners <= xx + yy
