"""Refusals raised by the statistics. Messages never quote applicant data."""


class ModelError(Exception):
    """Base of every error in this package."""


class ExpressionError(ModelError, ValueError):
    """A formula or rule cannot be understood. A ValueError, so that pydantic locates it."""


class NotIdentifiedError(ModelError):
    """The data cannot support the answer that was asked for."""


class InvalidModelError(ModelError):
    """A stored model is not one that can be served."""
