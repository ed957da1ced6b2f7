"""Transformers for scikit-learn, which only this module needs."""

from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("locmds.estimators needs scikit-learn: pip install scikit-learn") from error

from locmds.arrays import Array
from locmds.mds.embedding import embed
from locmds.mds.features import columns_of, distances_between


class MDS(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`locmds.embed` as a transformer; `transform` places new points in the fitted map.

    `metric` is one of scipy's, "gower" or "precomputed". After `fit`, `embedding_` holds the
    positions, `stress_` their stress-1 and `result_` the whole `Embedding`.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        method: str = "smacof",
        metric: str = "euclidean",
        power: float = 1.0,
        correction: str | None = None,
        ties: Any = "weak",
        starts: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.metric = metric
        self.power = power
        self.correction = correction
        self.ties = ties
        self.starts = starts

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._validated(X, reset=True, ensure_min_samples=2)
        options = {name: getattr(self, name) for name in ("power", "correction", "ties", "starts")}
        if self.metric != "precomputed":
            self.features_, options["metric"] = columns_of(X), self.metric
        self.result_ = embed(X, self.n_components, self.method, **options)
        self.embedding_, self.stress_ = self.result_.positions, self.result_.stress
        self._n_features_out = self.n_components
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._validated(X, reset=False)
        if self.metric != "precomputed":
            X = distances_between(columns_of(X), self.features_, self.metric)
        return self.result_.place(X)

    def _validated(self, X: Any, **options: Any) -> Any:
        gaps = self.metric in ("gower", "precomputed")
        dtype = None if self.metric == "gower" else np.float64
        return validate_data(
            self, X, dtype=dtype, ensure_all_finite="allow-nan" if gaps else True, **options
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric in ("gower", "precomputed")
        return tags
