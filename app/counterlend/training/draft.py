"""Draft a product file from a tape."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tomlkit

from counterlend.errors import InvalidInputError
from counterlend.releases.product_file import parse_product
from counterlend.tapes.loans import Loans, loans_of
from counterlend.tapes.tape import Tape
from counterlend.training.draft_columns import draft_columns
from counterlend.training.draft_outcome import draft_outcome
from counterlend_models.arrays import FloatArray
from counterlend_models.product import Economics, Product
from counterlend_models.tape_settings import Outcome, TapeSettings

_REFERRAL_BAND = 0.25  # either side of break-even, as a share of it
_HOLDOUT_MAX_PD = 0.6
_OVERRIDES_A_MONTH = 30


@dataclass(frozen=True, slots=True)
class Request:
    name: str
    outcome: str = ""
    default: Sequence[str] = ()
    repaid: Sequence[str] = ()
    amount: str | None = None
    treatments: Sequence[str] = ()
    epsilon: float = 0.0
    date: str | None = None
    horizon_months: int | None = None
    settings: TapeSettings = field(default_factory=TapeSettings)


@dataclass(frozen=True, slots=True)
class Draft:
    text: str
    product: Product
    loans: Loans
    left_out: dict[str, str]  # columns, with why
    assumptions: list[str]


class Writer:
    """TOML in which each assumption stands above the key that it is about."""

    def __init__(self, request: Request) -> None:
        self.assumptions: list[str] = []
        self._lines: list[str] = []
        self.comment("Drafted by `counterlend init`. Check every line marked ASSUMED.")
        self.key("name", request.name)

    def comment(self, text: str) -> None:
        self._lines += textwrap.wrap(
            text, 100, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False
        )

    def table(
        self, title: str, keys: Mapping[str, Any], assumed: Mapping[str, str] | None = None
    ) -> None:
        self._lines += ["", f"[{title}]"]
        for key, value in keys.items():
            self.key(key, value, (assumed or {}).get(key))

    def key(self, key: str, value: Any, assumed: str | None = None) -> None:
        if assumed:
            self.assumptions.append(assumed)
            self.comment(f"ASSUMED: {assumed}")
        self._lines.append(_pair(key, value))

    def finish(self, tape: Tape, left_out: dict[str, str]) -> Draft:
        text = "\n".join(self._lines) + "\n"
        product = parse_product(text, "The draft")
        return Draft(text, product, loans_of(tape, product), left_out, self.assumptions)


def _pair(key: str, value: Any) -> str:
    return f"{tomlkit.key(key).as_string()} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pair(*item) for item in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e18
    return str(tomlkit.item(int(value) if whole else value).as_string())


def by_cause(left_out: Mapping[str, str]) -> list[str]:
    """One sentence for each cause, naming its columns."""
    groups: dict[str, list[str]] = {}
    for name, cause in left_out.items():
        groups.setdefault(cause, []).append(name)
    sentences = []
    for cause, names in groups.items():
        shown = names if len(names) <= 60 else [*names[:5], f"and {len(names) - 5} more"]
        sentences.append(f"{', '.join(shown)}: {cause}.")
    return sentences


def draft_product(tape: Tape, request: Request) -> Draft:
    table, assumed = draft_outcome(
        tape, request.outcome, request.default, request.repaid, request.date
    )
    table["horizon_months"] = request.horizon_months or 12
    outcome = Outcome.model_validate(table)
    if not (request.horizon_months or outcome.purpose == "underwriter"):
        assumed["horizon_months"] = "The horizon is 12 months." + (
            "" if outcome.is_timed else " The tape does not date its defaults, so they all count."
        )
    amount = tape.find(request.amount) if request.amount else None
    treatments = list(dict.fromkeys(map(tape.find, request.treatments)))
    wanted = [*filter(None, [amount]), *treatments]
    features, left_out = draft_columns(tape, outcome, amount, wanted)
    for name in (name for name in wanted if name not in features):
        cause = left_out.get(name, "part of the outcome")
        raise InvalidInputError(f"{name} cannot be the amount or a treatment ({cause}).")
    if not features:
        raise InvalidInputError(" ".join(["No column can be a feature.", *by_cause(left_out)]))

    writer = Writer(request)
    writer.table("outcome", table, assumed)
    writer.comment(f"The PD means: {outcome.pd_meaning}. Any other value is unresolved.")
    if settings := request.settings.model_dump(exclude_defaults=True):
        writer.table("tape", settings)
    writer.table("features", {})
    writer.comment("Applicants are told the reasons, so word each as your notices do.")
    writer.comment("A feature that the tape always has is required, unless optional = true.")
    writer.assumptions.append("Every feature is known when the application is decided.")
    writer.comment(f"ASSUMED: {writer.assumptions[-1]}")
    for name, spec in features.items():
        keys = spec.model_dump(exclude_defaults=True)
        codes = f"In {name}, {' or '.join(spec.sentinel_texts)} stands for unknown."
        writer.key(
            name, keys | ({"min": 0} if name == amount else {}), codes if spec.sentinels else None
        )
    if left_out:
        writer.comment("Left out:")
    for sentence in by_cause(left_out):
        writer.comment(f"- {sentence}")
    if outcome.purpose == "underwriter":
        tolerated = (
            "Training sets decline_from to decline at most 2% of those whom underwriters approved."
        )
        writer.table("model", {"wrong_rejections": 0.02}, {"wrong_rejections": tolerated})
    amounts = features[amount].without_sentinels(tape.numbers(amount)) if amount else None
    write_terms(
        writer,
        request.epsilon,
        amount,
        amounts,
        predicts_rejection=outcome.purpose == "underwriter",
    )
    writer.table("counterfactual", {"treatments": treatments})
    return writer.finish(tape, left_out)


def write_terms(
    writer: Writer,
    epsilon: float,
    amount: str | None,
    amounts: FloatArray | None,
    *,
    predicts_rejection: bool = False,
    exposure: str | None = None,
) -> None:
    """Economics, policy and holdout. `exposure` is money already lent, which takes no rule."""
    if amounts is not None and not (amounts > 0).any():
        raise InvalidInputError(f"{amount} is never above 0, so it cannot be the amount.")
    usual = Economics()
    loss, margin = usual.loss_given_default, usual.margin
    writer.table("economics", {"amount": amount or exposure} if amount or exposure else {})
    if predicts_rejection:
        cutoffs = 0.2, 0.8
        basis = "Approve below a 20% chance of rejection."
    else:
        writer.key("loss_given_default", loss, f"A default loses {loss:.0%} of the amount.")
        writer.key("margin", margin, f"A repaid loan earns {margin:.0%} of the amount.")
        even = margin / (margin + loss)
        cutoffs = round(even * (1 - _REFERRAL_BAND), 4), round(even * (1 + _REFERRAL_BAND), 4)
        basis = (
            f"A loan breaks even at a PD of margin / (margin + loss_given_default) = {even:.2f}, "
            "and those near it are referred. Move the cut-offs when you change the economics."
        )
    policy = dict(zip(("approve_below", "decline_from"), cutoffs, strict=True))
    writer.table("policy", policy, {"approve_below": basis})
    holdout: dict[str, Any] = {"epsilon": epsilon}
    if epsilon:
        holdout["max_pd"] = _HOLDOUT_MAX_PD
    if amount and amounts is not None:
        lent = amounts[amounts > 0]
        shown = amount if amount.isidentifier() and amount.isascii() else f"`{amount}`"
        writer.table("[policy.rules]", {"name": "large-amount"})
        beyond = "Amounts above the tape's largest are referred: the model has seen none."
        writer.key("when", f"{shown} > {float(lent.max()):.15g}", beyond)
        writer.key("action", "refer")
        writer.key("reason", "The amount requested needs an underwriter's review")
        if epsilon:
            holdout["max_amount"] = _two_figures(float(np.quantile(lent, 0.9)))
            holdout["monthly_budget"] = _two_figures(_OVERRIDES_A_MONTH * float(np.median(lent)))
    elif epsilon:
        holdout["monthly_count"] = _OVERRIDES_A_MONTH
    caps = (
        f"The holdout approves no PD above {_HOLDOUT_MAX_PD}, and about {_OVERRIDES_A_MONTH} loans "
        f"a month{', none among the largest tenth' if amount else ''}. Real money is lent on them."
    )
    writer.table("holdout", holdout, {"max_pd": caps})
    writer.comment("epsilon is the share of applicants approved whatever their score; 0 is off.")


def _two_figures(value: float) -> float:
    return round(value, 1 - math.floor(math.log10(value)))
