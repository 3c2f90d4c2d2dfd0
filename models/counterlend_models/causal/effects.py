"""The estimated effects of a product's treatments, as data for the model bundle."""

import itertools
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from counterlend_models.arrays import Z_95, FloatArray
from counterlend_models.causal.support import Support
from counterlend_models.causal.terms import Term
from counterlend_models.documents import Document


class Contrast(Document):
    """One change, averaged over the loans that the effect was fitted on."""

    change: str
    log_odds: float
    log_odds_interval: tuple[float, float]
    pd_change: float
    interval: tuple[float, float]
    unadjusted_pd_change: float  # what the tape shows with no controls

    def __str__(self) -> str:
        low, high = self.interval
        points = f"{100 * self.pd_change:+.2f} points ({100 * low:+.2f} to {100 * high:+.2f})"
        return f"{self.change}: {points}"


class Start(Document):
    """How far the risk model's log-odds fall short among loans at one level of a treatment."""

    level: float | str
    offset: float


class Effect(Document):
    """What changing one feature does to the log-odds of default. See `terms.py` for the model."""

    terms: list[Term]
    coefficients: list[float]
    support: Support
    downstream: list[str]  # the features that it affects
    assumption: str
    warnings: list[str] = []
    rows: int
    contrasts: list[Contrast]  # the headline first
    # Log-likelihood by which its shape beat a constant effect on unseen rows.
    unseen_gain: float = 0.0
    starts: list[Start] = []  # for a yes or no, or a category

    @property
    def controls(self) -> list[str]:
        return self.support.encoder.names

    @property
    def bends(self) -> bool:
        return any(term.curve.kind in ("hinge", "log") for term in self.terms)

    @property
    def varies_with(self) -> list[str]:
        return sorted({term.modifier.feature for term in self.terms if term.modifier})

    @property
    def shape(self) -> str:
        traits = ["bends"] * self.bends + ["varies"] * bool(self.varies_with)
        return " and ".join(traits) or "constant"

    @property
    def reading(self) -> str:
        # One average would hide a bend, so its pieces are read out instead.
        shown = self.contrasts[1:] if self.bends else self.contrasts
        opening = "It differs by level. Average PD change" if self.bends else "Average PD change"
        varies = f" It varies with {', '.join(self.varies_with)}." if self.varies_with else ""
        return f"{opening} {'; '.join(map(str, shown))}.{varies}"


class Effects(Document):
    fitted: dict[str, Effect] = {}
    refused: dict[str, str] = {}  # why each other treatment has no effect
    # Of all the coefficients, then all the starts. They share loans, so their errors correlate.
    covariance: list[list[float]] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = sum(len(effect.terms) + len(effect.starts) for effect in self.fitted.values())
        if (
            any(len(effect.terms) != len(effect.coefficients) for effect in self.fitted.values())
            or [len(row) for row in self.covariance] != [size] * size
        ):
            raise ValueError("The terms, coefficients and covariance differ in size.")
        return self

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each treatment's coefficients are. By name, as JSON tools may reorder keys."""
        names = sorted(self.fitted)
        ends = itertools.accumulate((len(self.fitted[name].terms) for name in names), initial=0)
        spans = itertools.starmap(slice, itertools.pairwise(ends))
        return dict(zip(names, spans, strict=True))

    @cached_property
    def theta(self) -> FloatArray:
        return np.array([value for name in self.places for value in self.fitted[name].coefficients])

    @cached_property
    def starts(self) -> list[tuple[str, float | str]]:
        """Each start's treatment and level, in the order of `offsets`."""
        return [(name, start.level) for name in self.places for start in self.fitted[name].starts]

    @cached_property
    def offsets(self) -> FloatArray:
        return np.array([one.offset for name in self.places for one in self.fitted[name].starts])

    @cached_property
    def _sigma(self) -> FloatArray:
        return np.array(self.covariance).reshape(len(self.covariance), len(self.covariance))

    def margins_of_error(self, gradients: FloatArray) -> FloatArray:
        """Half the 95% interval for each row of gradients, in `theta` and then any `offsets`."""
        width = gradients.shape[1]
        variances = ((gradients @ self._sigma[:width, :width]) * gradients).sum(axis=1)
        margins: FloatArray = Z_95 * np.sqrt(np.maximum(variances, 0.0))
        return margins

    def summary(self) -> list[dict[str, Any]]:
        """One entry per treatment. `refusal` is None where there is an estimate."""
        estimates = [
            {
                "treatment": name,
                "reading": effect.reading,
                "refusal": None,
                "shape": effect.shape,
                **effect.contrasts[0].model_dump(mode="json"),
                "contrasts": [contrast.model_dump(mode="json") for contrast in effect.contrasts],
                "varies_with": effect.varies_with,
                "unseen_gain": effect.unseen_gain,
                "rows": effect.rows,
                "adjusted_for": effect.controls,
                "measured_over": effect.support.description,
                "assumption": effect.assumption,
                "warnings": effect.warnings,
            }
            for name, effect in self.fitted.items()
        ]
        return estimates + [
            {"treatment": name, "reading": reason, "refusal": reason}
            for name, reason in self.refused.items()
        ]
