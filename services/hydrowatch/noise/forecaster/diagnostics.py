"""Whether a baseline's residuals look like the white Gaussian noise that it assumes."""

import numpy as np
import pandas as pd
from scipy.linalg import solve_toeplitz
from scipy.special import ndtri

from hydrowatch.core.spectra import Floats
from hydrowatch.noise.forecaster.precision import autocorrelation


def normal_quantiles(count: int) -> Floats:
    """Where sorted draws from N(0, 1) are expected."""
    quantiles: Floats = ndtri((np.arange(count) + 0.5) / count)
    return quantiles


def correlations(residuals: pd.Series, lags: int = 26) -> pd.DataFrame:
    """The sample ``acf`` and ``pacf`` by lag in weeks. A gap stays a gap, and adds nothing to the sums."""
    centred = (residuals - residuals.mean()).asfreq("7D", fill_value=0).to_numpy()
    sums = autocorrelation(centred)[: lags + 1]
    index = pd.RangeIndex(1, len(sums), name="lag")
    if not sums[0] > 0:
        return pd.DataFrame(0.0, index, ["acf", "pacf"])
    acf = sums / sums[0]
    pacf = [solve_toeplitz(acf[:lag], acf[1 : lag + 1])[-1] for lag in index]
    return pd.DataFrame({"acf": acf[1:], "pacf": pacf}, index)
