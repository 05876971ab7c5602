"""Every statistical choice that is not fitted. Numerical tolerances stay with the solvers.

Stds are in units of the model's scale, which is about that of the data.
"""

# The prior std of a basin's mean, of the change from the raster's middle to its edge, and of the effect of
# a standardised covariate.
MEAN_STD, SLOPE_STD, COEFFICIENT_STD = 300.0, 3.0, 300.0
# At any one place, a covariate's effect is at most this uncertain, unless its coefficient is clearly not 0.
# That begins at the first of these numbers of standard errors, and is complete at the second.
UNKNOWN_EFFECT_STD, CLEAR_EFFECT_ERRORS = 1.0, (3.0, 4.0)
# A polygon does not tell the mean of an island in it from that of the rest, so each has this prior std.
AREA_BASIN_STD = 1.0
# Between cells, a field departs from its bilinear interpolation. Midway between two, the variance of that is
# about this share of the variance of second differences: 1/8 for a rough field, and 1/64 for a smooth one.
SUBCELL_SHARE = 0.05
# A polygon that fills its cells to this share on average is resolved, and its mean is kept exactly.
RESOLVED_FILL = 0.5
# Smaller ones get a share of the model's noise, if their shares reach this on average over all polygons.
MIN_UNRESOLVED = 0.1
# Constant data leave no variation to learn. The field is given this share of their size.
CONSTANT_SPREAD = 1e-9

# A free edge doubles the variance, so it is moved this many ranges of the finest level away.
MARGIN_RANGES, MARGIN_LIMITS = 1.0, (4, 32)
# A barrier that reflected all would raise the variance in a channel many times. At one, the slope of a
# level's detail is minus this times kappa times its value: a Robin condition.
BARRIER_LEAK = 0.4

# Roughness on a raster. Averages run over blocks of 2 and 4 of a level's cells, and each leans on the next
# as on PRIOR_COUNT data. FLOOR_COUNT of those count linearly, which keeps a flat block from reaching 0.
ROUGHNESS_WIDTHS, ROUGHNESS_PRIOR_COUNT, ROUGHNESS_FLOOR_COUNT = 2, 6.0, 0.25
ROUGHNESS_LIMITS = (1e-3, 1e3)
# Levels are stationary beyond the last with this many second differences, or if roughness predicts that of
# other blocks with less than this slope.
ROUGHNESS_MIN_COUNT, ROUGHNESS_MIN_SLOPE = 100, 0.2

# Roughness on a graph: steps of averaging over neighbours, wide then narrow. Each average leans on the one
# before it, and the first on the overall roughness, as on so large a share of measured nodes.
GRAPH_ROUGHNESS_AVERAGES = (24, 0.05), (3, 1.0)
GRAPH_ROUGHNESS_LIMITS = (1e-2, 1e2)
# It counts as varying where it predicts that of places further off this well, and beyond chance.
GRAPH_ROUGHNESS_CORRELATION, GRAPH_ROUGHNESS_STANDARD_ERRORS = 0.1, 4.0

# Each level's cells are this many times the last one's, until so few are left along the raster.
LEVEL_RATIO, COARSEST_CELLS = 4, 6
LEVEL_STD_LIMITS = (1e-4, 30.0)
# In a level's own cells. Longer ranges are left to coarser levels, which keeps fine ones local.
RANGE_LIMITS, USUAL_RANGE = (1.5, 16.0), 7.0
# A further layer starts with a range at which it changes little.
FURTHER_LAYER_RANGE_LIMITS, FURTHER_LAYER_RANGE = (0.3, 16.0), 1.5
# Beyond this shear, about 2:1 along a diagonal, a second layer that the data choose has at most this range.
# A longer one takes the solver thousands of steps.
STRONG_SHEAR, OBLIQUE_LAYER_RANGE = 0.7, 3.0
# Prior stds, on a log scale, of a range, a further layer's, and the step in std from one level to the next.
RANGE_SPREAD, FURTHER_LAYER_RANGE_SPREAD, LEVEL_STD_STEP = 0.5, 1.5, 1.5
# A fit starts each level with this share of the data's std at its scale, and the noise with these shares of
# the finest variance, where no cell is observed twice and where some are.
START_STD_SHARE, START_NOISE_SHARES = 0.7, (0.02, 0.2)
# Of the three numbers of a level's anisotropy: their limits, their prior stds, and those of the step to the
# next level as a share of these.
ANISOTROPY_LIMITS, ANISOTROPY_SPREADS, ANISOTROPY_STEP = (5.0, 2.1, 4.0), (1.0, 0.45, 1.0), 2 / 3
# Data say little about the coarsest level. Unless its std is held back, it runs away beyond them.
COARSEST_STD, COARSEST_SPREAD = 0.5, 0.4
# Far from all data, the std is that of all levels and of the mean's error. The likelihood would often make it
# several times that of the data, so it is held to theirs, with this spread on a log scale.
FAR_STD, FAR_STD_SPREAD = 1.0, 0.05
# In log likelihood a target, this times the square of the share of its octave's variance that is tied to a
# coarse lattice. Shares that are too small to show in a fill then cost next to nothing.
ALIASING_COST = 1000.0
# A linear trend is carried this many stds of the observations' positions from their middle, or further if
# it leaves less than PLANAR_SHARE of the variance.
MAX_EXTRAPOLATION, PLANAR_SHARE = 4.0, 0.01
# Observed cells form patches, and no contour lines, if more than this share have no gap beside them.
PATCH_SHARE = 0.25
# Contour lines are thinned until less than this share equal their nearest, or about so many places are left.
CONTOUR_THINNING = 0.5, 80
# A raster's second layer acts only over a few cells. It must raise the log likelihood by this much an
# observation, where gaps are all narrow and all wide, and by DEPTH_PRICE besides.
DEPTH_GAINS, DEPTH_PRICE = (0.003, 0.03), 3.0

# A graph's fit starts with this noise variance, log gain at the typical degree, artanh(beta / alpha) and
# gamma. With fewer measurements than MIN_DEGREES_OF_FREEDOM beyond the covariates, that model stands.
GRAPH_START, MIN_DEGREES_OF_FREEDOM = (0.1, 0.5, -1.5, 0.5), 3
MIN_GAMMA, MAX_LOG_GAIN = 1e-3, 14.0
# The depth of a model that is trained on the evidence lower bound.
ELBO_LAYERS = 3
# What a graph's further layer must gain, as a constant plus so much a measurement.
GRAPH_LAYER_GAIN = 3.0, 2e-3
