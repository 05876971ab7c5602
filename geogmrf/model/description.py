"""A model in a geoscientist's terms."""

import numpy as np

from geogmrf.model.parameters import Level, Model, PointLayer
from geogmrf.model.spectrum import Frequencies


def describe(model: Model) -> str:
    transform = f", on the {model.transform} scale" if model.transform else ""
    lines = [f"<DGMRF: {model.trend} trend, noise std {model.noise_std:.3g}{transform}>"]
    if model.is_continuous:
        return "\n".join(lines + _covariance_lines(model))
    if not model.is_directional:
        lines += [
            f"  layer {number}: neighbours' weight {-layer.beta / layer.alpha:.4g}, "
            f"alpha {layer.alpha:.4g}, gamma {layer.gamma:.2f}"
            for number, layer in enumerate(model.levels[0].layers, 1)
        ]
        return "\n".join(lines)
    for number, level in enumerate(model.levels, 1):
        longest, shortest, azimuth = ranges(level, model.cell_size or (1.0, 1.0))
        lines.append(
            f"  level {number}: std {_rounded(model.scale * level_std(level))}, "
            f"range {_rounded(longest)} by {_rounded(shortest)} {model.units}, "
            f"longest at {azimuth:.0f}° from north, {len(level.layers)} layer{'s' * (len(level.layers) > 1)}"
            + (", varying roughness" if level.roughness_exponent else "")
        )
    return "\n".join(lines)


def _covariance_lines(model: Model) -> list[str]:
    layer: PointLayer = model.levels[0].layers[0]
    rates, sills = [1 / part.range for part in layer.parts], [part.std**2 for part in layer.parts]
    longest = 1 / np.average(rates, weights=sills)
    nugget = model.noise_std**2 + (model.scale * layer.micro_std) ** 2
    return [
        f"  range {_rounded(longest)} by {_rounded(longest / layer.anisotropy)} {model.units}, "
        f"longest at {round(layer.azimuth) % 180}° from north, "
        f"sill {_rounded(model.scale**2 * layer.sill + model.noise_std**2)}, nugget {_rounded(nugget)}"
        + (", varying roughness" if layer.roughness_weight else ""),
        *(
            f"  Matérn {part.smoothness}: partial sill {_rounded((model.scale * part.std) ** 2)}, "
            f"range {_rounded(part.range)} {model.units}"
            for part in layer.parts
        ),
    ]


def ranges(level: Level, cell_size: tuple[float, float]) -> tuple[float, float, float]:
    """The longest and shortest range in map units, and the azimuth of the longest, from +y towards +x."""
    xx, yy, xy = level.layers[0].diffusion
    tensor = np.array([[yy, xy], [xy, xx]]) * np.outer(cell_size, cell_size)
    squares, directions = np.linalg.eigh(4 * tensor)
    shortest, longest = np.sqrt(np.maximum(squares, 0)) * level.range_in_cells * level.spacing
    return longest, shortest, np.degrees(np.arctan2(directions[1, 1], directions[0, 1])).round() % 180


def level_std(level: Level) -> float:
    """What the level adds to the standardised field, far from edges."""
    frequencies = Frequencies(level.range_in_cells * level.spacing)
    shares = frequencies.widths / np.pi
    return float(np.sqrt(shares @ frequencies.density(level, 1.0, 1.0).mean(axis=0) @ shares))


def _rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):g}"
