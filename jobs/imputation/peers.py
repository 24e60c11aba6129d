"""The imputers that an analyst would use otherwise, each on one thread."""

import warnings

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

#: miceforest's rounds over the columns.
ROUNDS = 3


def _forests(table: pd.DataFrame, m: int, seed: int, **options: int) -> list[pd.DataFrame]:
    import miceforest

    typed = table.astype(dict.fromkeys(table.select_dtypes(object), "category"))
    varied = typed.loc[:, typed.nunique() > 1]
    with warnings.catch_warnings(action="ignore"):
        kernel = miceforest.ImputationKernel(
            varied, m, save_all_iterations_data=False, random_state=seed, **options
        )
        kernel.mice(ROUNDS, num_threads=1)
    return [table.fillna(kernel.complete_data(i).astype(varied.dtypes)) for i in range(m)]


def miceforest_fill(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Fill with its predictions. Its default, mean matching, adds noise to them."""
    return _forests(table, 1, seed, mean_match_candidates=0)[0]


def miceforest_draws(table: pd.DataFrame, m: int, seed: int) -> list[pd.DataFrame]:
    return _forests(table, m, seed)


def iterative_draws(table: pd.DataFrame, m: int, seed: int) -> list[pd.DataFrame]:
    imputers = (
        IterativeImputer(sample_posterior=True, random_state=own).set_output(transform="pandas")
        for own in np.random.default_rng(seed).integers(2**31, size=m)
    )
    return [imputer.fit_transform(table) for imputer in imputers]
