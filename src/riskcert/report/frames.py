"""A certificate's coefficients as a dataframe."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from riskcert.report.predictions import LIMITS

if TYPE_CHECKING:
    from riskcert.api.certificate import Certificate


def coefficient_frame(cert: "Certificate") -> pl.DataFrame:
    """A row for each parameter, the intercept last; with three or more classes, for each class in turn."""
    model, (k, width) = cert.model, cert.model.params.shape
    names = model.feature_names or [f"x{place}" for place in range(model.n_features)]
    if model.transformer is not None:
        names = [feature.name for feature in model.transformer.features_]
    values = model.params, *cert.coefficient_intervals(), *cert.coefficient_bands()
    return pl.DataFrame({
        "feature": [*map(str, names), *["(intercept)"] * model.fit_intercept] * k,
        **({"class": np.repeat(model.classes, width).tolist()} if k > 1 else {}),
        **{name: each.ravel() for name, each in zip(("coefficient", *LIMITS), values, strict=True)},
    })  # fmt: skip
