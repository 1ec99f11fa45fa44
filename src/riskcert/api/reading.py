"""Reading anyone's fitted model as a `LinearModel`."""

from typing import Any

from riskcert.api.model import LinearModel
from riskcert.errors import InputError


def read_model(model: Any, X: Any, y: Any, sample_weight: Any = None) -> LinearModel:
    """The model with its objective. X, y and the weights are the rows it was trained on."""
    if isinstance(model, LinearModel):
        return model
    if hasattr(model, "linear_model"):
        own: LinearModel = model.linear_model()
        return own
    raise InputError(f"{type(model).__name__} is not a linear model that riskcert can read.")
