"""Simulated tapes whose true effects are known, for the counterfactual benchmarks and tests.

In every world the treatment `t` is confounded, and both it and the risk depend on the controls
through curves, steps and products as well as lines.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from counterlend_models.arrays import BoolArray, FloatArray, take_rows
from counterlend_models.causal.changes import Change
from counterlend_models.product import Product

Table = dict[str, FloatArray]


@dataclass(frozen=True)
class Tape:
    product: Product
    columns: Table
    defaulted: BoolArray
    change: Change  # of t
    true_pd: FloatArray
    true_new_pd: FloatArray  # after the change
    weights: FloatArray | None = None


def product_of(columns: dict[str, Any], **counterfactual: Any) -> Product:
    """A product whose features are these columns, and whose treatment is `t` unless stated."""
    kinds = {name: "category" if v.dtype == object else "number" for name, v in columns.items()}
    return Product.model_validate(
        {
            "name": "world",
            "outcome": {"column": "bad", "default": ["1"], "repaid": ["0"]},
            "features": {name: {"type": kind, "optional": True} for name, kind in kinds.items()},
            "policy": {"approve_below": 0.15, "decline_from": 0.25},
            "holdout": {"epsilon": 0.0},
            "counterfactual": {"treatments": ["t"], **counterfactual},
        }
    )


def _background(rows: int, width: int, rng: np.random.Generator) -> tuple[Table, Any, Any]:
    """Controls; what they add to the log-odds of default; and what they add to the treatment."""
    w = 0.4 * rng.normal(size=rows) + 0.92 * rng.normal(size=(width, rows))
    risk = (
        -2.3
        + 0.7 * w[0]
        + 0.5 * np.tanh(1.5 * w[1])
        + 0.3 * (np.abs(w[2]) - 0.8)
        + 0.4 * (w[3] > 0.5)
        + 0.2 * w[0] * w[4]
        - 0.25 * w[5]
        + 0.1 * w[6:10].sum(axis=0)
    )
    pull = 0.5 * w[0] + 0.4 * np.tanh(w[1]) + 0.25 * (np.abs(w[2]) - 0.8) - 0.3 * (w[5] > 0)
    return {f"w{index}": column for index, column in enumerate(w)}, risk, pull


# Each effect is the treatment's share of the log-odds, given the treatment and the controls.
EFFECTS: dict[str, Callable[[FloatArray, Table], FloatArray]] = {
    "constant": lambda t, w: -0.4 * t,
    "segment": lambda t, w: np.where(w["w4"] > 0.4, -0.7, -0.15) * t,
    "kink": lambda t, w: 0.8 * np.maximum(t - 0.3, 0) - 0.4,
    "none": lambda t, w: 0 * t,
    "strong": lambda t, w: -1.2 * t,
    "binary": lambda t, w: -0.9 * t,
    "log-normal": lambda t, w: -0.6 * (t - 1),
}


def confounded(name: str, rows: int, rng: np.random.Generator, width: int = 20) -> Tape:
    controls, risk, pull = _background(rows, width, rng)
    t, change = pull + rng.normal(size=rows), Change(by=0.5)
    if name == "binary":
        t, change = (t > 0.3) * 1.0, Change(to=1)
    elif name == "log-normal":
        t = np.exp(0.6 * t)
    pd, new_pd = (expit(risk + EFFECTS[name](x, controls)) for x in (t, change.apply(t) + 0 * t))
    columns = {"t": t, **controls}
    return Tape(product_of(columns), columns, rng.random(rows) < pd, change, pd, new_pd)


def mediator(rows: int, rng: np.random.Generator, width: int = 10) -> Tape:
    """Two thirds of the effect passes through `m`."""
    controls, risk, pull = _background(rows, width, rng)
    t, noise = pull + rng.normal(size=rows), rng.normal(size=rows)
    pd, new_pd = (expit(risk - 0.2 * x + 0.8 * (noise - 0.5 * x)) for x in (t, t + 0.5))
    columns = {"t": t, "m": noise - 0.5 * t, **controls}
    product = product_of(columns, graph=["t -> m -> default", "t -> default"])
    return Tape(product, columns, rng.random(rows) < pd, Change(by=0.5), pd, new_pd)


def collider(rows: int, rng: np.random.Generator, width: int = 10) -> Tape:
    """`c` shares one hidden cause with the treatment, and another with default."""
    controls, risk, pull = _background(rows, width, rng)
    habit, strain, own, noise = rng.normal(size=(4, rows))
    t = pull + 0.85 * habit + 0.5 * own
    pd, new_pd = (expit(risk - 0.5 * x + 0.9 * strain) for x in (t, t + 0.5))
    columns = {"t": t, "c": strain - habit + 0.4 * noise, **controls}
    product = product_of(
        columns,
        graph=["t <- habit -> c <- strain -> default", "t -> default"],
        unobserved=["habit", "strain"],
    )
    return Tape(product, columns, rng.random(rows) < pd, Change(by=0.5), pd, new_pd)


def selection(
    rows: int, rng: np.random.Generator, width: int = 10, *, everyone: bool = False
) -> Tape:
    """Officers approve on `t` and on soft information. A holdout lends to a fifth of the rest.

    The tape holds about `rows` approved loans, each weighted by one over its chance of approval.
    With `everyone`, it holds the applicants instead.
    """
    rows = rows if everyone else round(rows / 0.6)
    controls, risk, pull = _background(rows, width, rng)
    soft, own, whim = rng.normal(size=(3, rows))
    t = pull + own
    pd, new_pd = (expit(risk - 0.5 * x + 1.0 * soft) for x in (t, t + 0.5))
    liked = ndtr(0.8 * t - soft + 0.3 * whim) > 0.45
    lent = liked | (rng.random(rows) < 0.2) | everyone
    columns = take_rows({"t": t, **controls}, lent)
    product = product_of(
        columns,
        graph=["t -> approved <- soft -> default", "t -> default"],
        unobserved=["soft"],
        selection="approved",
    )
    defaulted, weights = rng.random(rows) < pd, np.where(liked, 1.0, 5.0)
    change = Change(by=0.5)
    return Tape(product, columns, defaulted[lent], change, pd[lent], new_pd[lent], weights[lent])


GRAPH_WORLDS = {"mediator": mediator, "collider": collider, "selection": selection}
