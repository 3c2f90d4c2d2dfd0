"""An XGBoost model that was trained elsewhere, put onto a product's features."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import xgboost

from counterlend.errors import InvalidInputError
from counterlend.training.probes import as_probes, probe_matrix
from counterlend_models.arrays import normalise_level
from counterlend_models.bundle import Probes
from counterlend_models.documents import did_you_mean
from counterlend_models.encoding import RARE, Encoder
from counterlend_models.forest import Forest
from counterlend_models.product import Product
from counterlend_models.risk.calibration import UNCHANGED
from counterlend_models.risk.model import RiskModel

MAX_BYTES = 200_000_000
# As the key of a list, in JSON or UBJSON.
_DROPOUT = re.compile(rb'weight_drop("\s*:\s*)?\[')
_EXPORT = "Where it was trained, write it with save_model('model.json'), and import that."


@dataclass(frozen=True, slots=True)
class Imported:
    model: RiskModel
    probes: Probes
    notes: list[str]
    class_weight: float = 1.0


def import_booster(
    content: bytes, product: Product, *, order: Sequence[str], levels: Mapping[str, Sequence[str]]
) -> Imported:
    """`order` and `levels` supply what the file does not record: features, and categories."""
    booster, document = _load(content)
    learner = document["learner"]
    names = _names(booster, product, order)
    if unknown := levels.keys() - {*names}:
        raise InvalidInputError(f"--levels names {min(unknown)!r}, which the model does not read.")
    forest = learner["gradient_booster"]["model"]
    stored = forest.pop("cats", {}).get("enc") or [{}] * len(names)
    types = booster.feature_types or ["q"] * len(names)
    by_set = {
        tree["split_indices"][node] for tree in forest["trees"] for node in tree["categories_nodes"]
    }
    known = {}
    for index, name in enumerate(names):
        is_category = types[index] == "c" or index in by_set
        if is_category != (product.feature_set.kinds[name] == "category"):
            raise InvalidInputError(
                f"The model reads {name} as a {'category' if is_category else 'number'}, and the "
                "product file does not. For a one-hot column, use a formula such as JOB == 'sales'."
            )
        if is_category:
            known[name] = _levels(name, levels.get(name) or _stored_levels(stored[index]))
    encoder = Encoder(names=names, levels=known)
    for tree in forest["trees"]:
        _recode(tree, encoder)
    model = RiskModel(
        encoder=encoder, booster=orjson.dumps(document).decode(), calibration=UNCHANGED
    )

    # The lender's own file scores the probes, so the self-test also checks the recoding.
    matrix, best = probe_matrix(model), booster.attr("best_iteration")
    rounds = booster.num_boosted_rounds() if best is None else int(best) + 1
    margins = booster.inplace_predict(
        matrix - model.is_category,
        predict_type="margin",
        iteration_range=(0, rounds),
        validate_features=False,
    )
    notes = []
    if rounds < booster.num_boosted_rounds():
        notes.append(f"Training stopped early, so the first {rounds} rounds are used.")
    if known:
        notes.append("An unseen category follows the larger share of the training loans.")
    weight = float(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
    return Imported(model, as_probes(matrix, margins), notes, weight)


def _load(content: bytes) -> tuple[xgboost.Booster, dict[str, Any]]:
    if len(content) > MAX_BYTES:
        raise InvalidInputError(f"A model may have at most {MAX_BYTES:,} bytes.")
    if content.startswith(b"\x80"):
        raise InvalidInputError(
            f"This is a pickle, which can run code, so it is not opened. {_EXPORT}"
        )
    if content.startswith((b"binf", b"PK", b"\x1f\x8b")):
        raise InvalidInputError(f"This is an archive, or XGBoost's retired format. {_EXPORT}")
    try:
        if not content.startswith(b"{L"):  # JSON, perhaps saved again by an editor
            content = content.decode(json.detect_encoding(content)).strip().encode()
            # XGBoost follows a damaged tree's indices without checking them.
            _checked(content)
        # XGBoost 3.4 saves dropout under `gbtree`, and earlier ones load that without its weights.
        if _DROPOUT.search(content):
            raise InvalidInputError(
                "This model was trained with dropout (DART), whose trees have weights that are not "
                "served. Train it without dropout."
            )
        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(content))
        return booster, _checked(bytes(booster.save_raw("json")))
    except ValueError, KeyError, TypeError, RecursionError:  # XGBoostError is a ValueError
        raise InvalidInputError(
            f"This is not a whole XGBoost model in JSON or UBJSON. {_EXPORT}"
        ) from None


def _checked(content: bytes) -> dict[str, Any]:
    # XGBoost 2 writes NaN as a category split's threshold, which only this parser takes.
    document: dict[str, Any] = json.loads(content)
    learner = document["learner"]
    objective, kind = learner["objective"]["name"], learner["gradient_booster"]["name"]
    if kind != "gbtree" or objective not in ("binary:logistic", "reg:logistic"):
        raise InvalidInputError(
            "Only a gbtree model with a logistic objective gives a PD; this is "
            f"{kind[:40]!r} with {objective[:40]!r}."
        )
    Forest(document)
    return document


def _names(booster: xgboost.Booster, product: Product, order: Sequence[str]) -> list[str]:
    names, wanted = list(order or booster.feature_names or ()), product.feature_set.modelled
    if len({*names}) != booster.num_features() or len(names) != len({*names}):
        raise InvalidInputError(
            f"The model takes {booster.num_features()} features. Name each once, in its order, "
            "with --features A,B,C."
        )
    if order and {*order} == {*(booster.feature_names or ())} and names != booster.feature_names:
        raise InvalidInputError("--features contradicts the order in the model. Leave it out.")
    if lacking := [name for name in names if name not in wanted]:
        raise InvalidInputError(
            f"The model reads {', '.join(map(repr, lacking))}, which [features] must list without "
            f"model = false.{did_you_mean(lacking[0], wanted)}"
        )
    if unread := [name for name in wanted if name not in names]:
        raise InvalidInputError(
            f"The model does not read {', '.join(unread)}. Remove each from [features], or give "
            "it model = false."
        )
    return names


def _stored_levels(stored: Mapping[str, Any]) -> list[str]:
    values = stored.get("values", [])
    if "offsets" not in stored:
        return [str(value) for value in values]
    # XGBoost 3.2 counts characters and stores bytes, which garbles any table that is not ASCII.
    if not all(0 <= value < 128 for value in values):
        return []
    text = bytes(values).decode()
    return [text[start:end] for start, end in itertools.pairwise(stored["offsets"])]


def _levels(name: str, spelled: Sequence[str]) -> list[str]:
    if not spelled:
        raise InvalidInputError(
            f"The model has no usable record of the categories of {name}. List them in the order "
            f"of their codes, as pandas' cat.categories has them: --levels {name}=A,B,C."
        )
    levels = [normalise_level(level) or "" for level in spelled]
    if "" in levels or len({*levels}) < len(levels):
        raise InvalidInputError(
            f"A category of {name} is blank, stands for missing, or is spelt like another, "
            "which are ignored here. Retrain with them merged, or rename them with --levels."
        )
    return levels


def _recode(tree: dict[str, Any], encoder: Encoder) -> None:
    """Our codes are one higher, as 0 is any unseen level. XGBoost would always send that left."""
    sets = []
    spans = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    for node, (start, size) in zip(tree["categories_nodes"], spans, strict=True):
        name = encoder.names[tree["split_indices"][node]]
        codes = [code + 1 for code in tree["categories"][start : start + size]]
        if max(codes, default=0) > len(encoder.levels[name]):
            raise InvalidInputError(f"The model knows more categories of {name} than are listed.")
        left, right = (
            tree["sum_hessian"][tree[side][node]] for side in ("left_children", "right_children")
        )
        tree["split_conditions"][node] = 0.0
        sets.append([RARE] * (right > left) + codes)
    tree["categories"] = list(itertools.chain.from_iterable(sets))
    tree["categories_sizes"] = sizes = [len(codes) for codes in sets]
    tree["categories_segments"] = (np.cumsum(sizes, dtype=int) - sizes).astype(int).tolist()
