"""Other tools' fills of a 2-D array with NaN gaps. Each returns the mean, and the predictive std or None."""

import numpy as np


def gdal(values):
    from rasterio.fill import fillnodata

    return fillnodata(np.nan_to_num(values), ~np.isnan(values), max_search_distance=max(values.shape)), None


def biharmonic(values):
    from skimage.restoration import inpaint_biharmonic

    return inpaint_biharmonic(np.nan_to_num(values), np.isnan(values)), None


def gpboost_quick(values, smoothness=0.5):
    """Vecchia with 20 neighbours and a linear trend, fitted on 10,000 observations, predicting from all."""
    import gpboost

    places = np.indices(values.shape).reshape(2, -1).T / max(values.shape)
    design = np.column_stack([np.ones(len(places)), places])
    y, seen = values.ravel().astype(float), np.flatnonzero(~np.isnan(values))
    gaps = np.flatnonzero(np.isnan(values))
    settings = {
        "cov_function": "matern",
        "cov_fct_shape": smoothness,
        "gp_approx": "vecchia",
        "num_neighbors": 20,
    }
    some = np.random.default_rng(0).permutation(seen)[:10_000]
    fitted = gpboost.GPModel(gp_coords=places[some], **settings).fit(y[some], X=design[some])
    trend = design @ np.ravel(fitted.get_coef(format_pandas=False))[:3]
    prediction = gpboost.GPModel(gp_coords=places[seen], **settings).predict(
        y=(y - trend)[seen],
        gp_coords_pred=places[gaps],
        cov_pars=np.ravel(fitted.get_cov_pars(format_pandas=False))[:3],
        predict_var=True,
    )
    mean, std = y.copy(), np.zeros(y.size)
    mean[gaps], std[gaps] = prediction["mu"] + trend[gaps], np.sqrt(prediction["var"])
    return mean.reshape(values.shape), std.reshape(values.shape)
