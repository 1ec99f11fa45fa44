"""The error that every layer raises for something the caller can put right."""


class InputError(ValueError):
    """Bad input. The message names the argument or column, and the remedy."""
