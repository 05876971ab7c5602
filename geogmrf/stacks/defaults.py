"""The statistical choices for stacks that are not taken from the data."""

# A level's contrasts are of blocks this many of its cells wide, which is the middle of the scales that it
# spans. The finest level's are narrower if the raster would have fewer than MIN_BLOCKS. Another's take the
# first of the narrower widths that leaves it AMPLE_CONTRASTS.
CONTRAST_BLOCK, MIN_BLOCKS, NARROWER_BLOCKS, AMPLE_CONTRASTS = 3, 200, (2, 1.5, 1), 50
# Single cells stand in for fewer than MIN_BLOCKS shared blocks, if they go together less by at most this.
CELL_NUGGET = 0.2
# Gaps are scattered if whole blocks hold less than the first share of data that fill the second of theirs.
MIN_WHOLE_SHARE, DENSE_SHARE = 0.25, 0.4
# A block's mean counts if it has this share of its cells, times the square of the share that its slice's
# blocks have at this quantile. So sparse data count too.
MIN_BLOCK_SHARE, FULL_BLOCK_QUANTILE = 0.6, 0.9
# In a narrow block, a slope across a few missing cells would outweigh a smooth field's curvature.
MIN_FINEST_SHARE = 0.76
# Neighbouring contrasts overlap, so it takes this many to count as one datum. A level with fewer than
# MIN_CONTRASTS in any pair of slices is coupled as a neighbouring one is.
CONTRASTS_PER_DATUM, MIN_CONTRASTS = 4, 16
# The most data that a slice's plain spread, and each level's contrasts, count as in its variance.
SCALE_SPREAD_COUNT, SCALE_COUNT = 5, 100
# In that variance, the roughness of each place leans on the mean as on so many slices.
PLACE_COUNT = 6
# Covariates are taken out of that variance if a slice has so many values for each.
VALUES_PER_COVARIATE = 10
# A row is no evidence of coupling if its known noise is so many times the usual, and above the data's spread.
SWAMPING_RATIO = 2.0
# Contrasts show the field if their variance exceeds that of the known noise by so many standard errors.
FIELD_STANDARD_ERRORS = 3.0
# A slice is left out of the fit if the field's share of its finest contrasts is below this times another's.
CLEAR_SHARE = 0.25
# Taking the noise out leaves every combination of slices this share of what the curve in the lag gives it.
LEAST_DENOISED = 0.3
# A slice that shows no variance takes that of so many near ones.
BORROWED_SLICES = 4
# Slices are filled jointly if a correlation is this many standard errors beyond chance.
RELATED_STANDARD_ERRORS = 4.0
# The curve in the lag counts as so many contrasts, and so many more for each slice.
LAG_COUNT, LAG_COUNT_PER_SLICE = 10, 2
# No slice is known from the others to better than this share of its variance.
OWN_SHARE = 0.01
# Each slice is regressed on at most so many others, each of which must remove this share of its variance.
MAX_PARENTS, MIN_PARENT_GAIN = 6, 0.01
# Beyond what the slices' means show, the trend has this share of the coarsest level's covariance.
TREND_SHARE = 0.1
# Bands share this much of the change in their means.
BAND_SHARE = 0.5
# Slices fill each other's gaps if they see this share of them.
MIN_REVISITED = 0.2
# Roughness is then that of the innovations, but for this share.
OWN_ROUGHNESS = 0.5
# The shares of the finest variation from which unshared noise is split off, and from which the rest is too
# smooth for one layer.
MIN_NUGGET, SMOOTH_NUGGET = 0.1, 0.3
# Cells around the raster. No slice observes them, which slows the solver.
MARGIN = 2
# If every slice is flat, the field has this share of the std of their means.
FLAT_SHARE = 0.01
