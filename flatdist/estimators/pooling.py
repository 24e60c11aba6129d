"""Rubin's rules, which combine the analyses of several drawn tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from flatdist.errors import FlatdistError


def pool(results: Any, *, dof: float | None = None, level: float = 0.95) -> pd.DataFrame:
    """Combine the same analysis of each of `FlatImputer.draws` into estimates and intervals.

    Parameters
    ----------
    results : list of m statsmodels results, or (estimates, variances)
        Estimates and their squared standard errors each have a number, array or Series for each
        drawn table.
    dof : float, optional
        The degrees of freedom that the analysis would have without gaps, for Barnard and Rubin's
        correction in small samples. By default the results' `df_resid`, or else infinite.
    level : float
        Of the intervals.

    Returns
    -------
    DataFrame with a row for each estimate
        `estimate`, `std_error`, `dof`, the interval's `low` and `high`, and `missing_information`,
        the share of the estimate's variance that is due to the gaps.

    Examples
    --------
    >>> pool(([1.0, 1.2, 1.4], [0.04, 0.04, 0.04])).round(2).iloc[0].tolist()
    [1.2, 0.31, 6.13, 0.46, 1.94, 0.67]
    """
    results = list(results)
    if results and all(hasattr(own, "params") for own in results):
        if dof is None:
            dof = min(getattr(own, "df_resid", np.inf) for own in results)
        results = [[own.params for own in results], [own.bse**2 for own in results]]
    estimates, variances = _checked(results)
    complete = np.inf if dof is None else dof
    if not (complete > 0 and 0 < level < 1):
        raise FlatdistError("dof must be positive, and level between 0 and 1, such as 0.95.")
    m, mean = len(estimates), estimates.mean(skipna=False)
    between = (1 + 1 / m) * estimates.var(skipna=False)
    total = variances.mean(skipna=False) + between
    share = (between / total).where(total != 0, 0.0)
    observed = (1 - 2 / (complete + 3)) * complete * (1 - share).clip(lower=1e-12)
    freedom = 1 / (share**2 / (m - 1) + 1 / observed)
    half = stats.t.ppf((1 + level) / 2, freedom) * np.sqrt(total)
    return pd.DataFrame(
        {
            "estimate": mean,
            "std_error": np.sqrt(total),
            "dof": freedom,
            "low": mean - half,
            "high": mean + half,
            "missing_information": share + (1 - share) * 2 / (freedom + 3),
        }
    )


def _checked(pair: Sequence[Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the estimates and the variances, each with a row for each drawn table."""
    try:
        estimates, variances = (
            pd.DataFrame(own if isinstance(own, pd.DataFrame) else list(own), dtype=float)
            for own in pair
        )
    except (TypeError, ValueError):
        raise FlatdistError(
            "pool takes a list of statsmodels results, or a pair (estimates, variances)."
        ) from None
    if estimates.shape != variances.shape or len(estimates) < 2 or (variances < 0).any(axis=None):
        raise FlatdistError(
            f"pool got estimates of the shape {estimates.shape} and variances of {variances.shape}"
            ". Give both for at least two drawn tables, and no variance below 0."
        )
    if set(variances) == set(estimates):
        return estimates, variances[estimates.columns]
    return estimates, variances.set_axis(estimates.columns, axis=1)
