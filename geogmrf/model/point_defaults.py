"""Every statistical choice for points that is not fitted.

Variances are shares of what covariates and known noise leave. A prior is a centre and a std on a log scale.
"""

# The parts' shares stand for a smoothness, and their ranges for several scales.
SMOOTHNESSES = (0.5, 1.5, 2.5)
VARIANCE_PRIORS = ((0.3, 2.0),) * 3
# As shares of the data's extent.
RANGE_PRIORS = ((0.4, 1.0), (0.08, 1.0), (0.4, 1.0))
# More places than this resolve finer scales. Each range's centre falls as their number to its power.
USUAL_COUNT, RANGE_POWERS = 200, (0.0, 0.4, 0.0)
NOISE_PRIOR, MICRO_PRIOR = (0.05, 2.0), (0.01, 2.0)
# Data say little about the total variance where the range is long. Far from them it is all that counts.
TOTAL_SPREAD, TOTAL_WALLS = 0.5, (0.75, 2.5)
# The data's variance is also taken with equal weight for each square, of so many along their extent.
DECLUSTERING_SQUARES = 8
ANISOTROPY_SPREAD = 0.3
VARIANCE_LIMITS, RANGE_LIMITS, MAX_ANISOTROPY = (1e-10, 10.0), (1e-6, 3.0), 5.0
# The prior variance of the field's mean about the data's.
MEAN_VARIANCE = 0.25
# Points on the globe have a direction in common if their unit vectors have a mean of this length.
REGIONAL = 0.8

# Up to so many places the algebra is dense and exact: in a fit, for means and stds, and for draws.
DENSE_FIT, DENSE_POSTERIOR, DENSE_PRIOR = 150, 1000, 1000
# Beyond that, a block takes so many neighbours of each of its places.
NEAR_FIT, NEAR_POSTERIOR, NEAR_PRIOR = 6, 20, 30
# A noisy place is smoothed over many others. Blocks grow until each place's neighbours are so many times
# those. The most growth lies within the limits, and its square times the places within the budget.
NEAR_PER_SMOOTHED, GROWTH_LIMITS, GROWTH_BUDGET = 6, (3, 8), 1e6
# A fit looks at so many blocks of all places, and so many more each time that they are thinned so much.
FIT_BLOCKS, THINNED_BLOCKS, THINNING = 40, 8, 8

# A fit thins the places while this share have exactly the value of the nearest, but not below so many.
CONTOUR_SHARE, CONTOUR_LEAST = 0.65, 60

# Roughness is a mean over so many places, each of which reaches about as far as its nth neighbour.
ROUGHNESS_COUNT, ROUGHNESS_REACH = 24, 8
# The weights that a place's own roughness may have beside the overall one, and what the best must gain.
ROUGHNESS_WEIGHTS, ROUGHNESS_PRICE = (0.05, 0.1, 0.2, 0.4, 0.8), 2.0
ROUGHNESS_LIMITS = (0.05, 100.0)

# A series is solved exactly up to so many stations. Beyond, a block takes so many neighbours of each.
DENSE_SERIES, NEAR_SERIES = 120, 4
# Its model is fitted on dates with about so many values in all. Dates repeat what lasts, so they are few.
SERIES_VALUES, SERIES_DATES = 600, (3, 8)
# There each date has a level of its own, with so many times the variance of the values.
DATE_LEVEL = 10.0
# Fits leave out a value if the usual variance is less than this share of that with its known noise.
LEAST_TRUST = 0.01
# Each changing process's memory is about a factor times the usual step, times the number of steps to a power.
MEMORY_PRIORS, MEMORY_SPREAD = ((1.0, 0.0), (2.0, 0.5)), 1.5
# Processes take about equal shares. A coefficient changes by about this share of the sill.
SHARE_SPREAD, EFFECT_PRIOR = 2.5, 0.01
# Limits: on the log of a share about its centre, and on a memory in steps and in spans.
SHARE_LIMITS, MEMORY_LIMITS = (-20.0, 8.0), (1 / 30, 10.0)
# Shares are fitted on so many tiles of so many measurements. These take turns in their stations for each
# date, and in the blur, in time and in space, of the log of the distance by which they choose the nearest.
TILES, TILE_SIZE, TILE_WIDTHS = 24, 120, (0.3, 1.0, 3.0)
TILE_BLURS = ((0.1, 0.1), (0.1, 3.0), (2.0, 0.1), (0.1, 1.0))
# A series has at most so many patterns.
MAX_PATTERNS = 2
# In the size of a station's errors, the model counts as so many of its surprises.
STATION_COUNT = 20
