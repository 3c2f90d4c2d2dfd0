"""Made-up products of several shapes, with their models and their applicants."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from counterlend.training import bundling
from counterlend.training.probes import probes_of
from counterlend_models.arrays import expit
from counterlend_models.bundle import Bundle
from counterlend_models.encoding import Encoder
from counterlend_models.product import Product
from counterlend_models.risk.calibration import Platt
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.score_table import score_table_model

CACHE = Path("build/benchmarks")
_LEVELS = 200


@dataclass(frozen=True)
class Shape:
    name: str
    numbers: int
    categories: int = 0
    family: str = "xgboost"
    trees: int | None = None
    depth: int | None = None
    # Fitted as `train` would. Otherwise trees grow unpruned to their full depth, the slowest case.
    trained: bool = False

    def __str__(self) -> str:
        width = f"{self.numbers + self.categories} features"
        if self.categories:
            width += f" ({self.categories} of {_LEVELS} levels)"
        model = f"{self.trees:,} trees of depth {self.depth}" if self.trees else self.family
        return f"{width}, {model}"

    @cached_property
    def product(self) -> Product:
        features = {
            name: {
                "type": "category" if values.dtype == object else "number",
                "model": self.family != "score table" or name == "feature_1",
            }
            for name, values in self.columns(1, seed=0).items()
        }
        rule = {"name": "size", "when": "amount > 60000", "action": "refer", "reason": "Size"}
        sized = {"trees": self.trees, "depth": self.depth}
        # Large enough that draws go on throughout a run.
        caps = {"max_pd": 0.8, "max_amount": 50_000, "monthly_budget": 1e11}
        return Product.model_validate(
            {
                "name": self.name,
                "outcome": {"column": "bad", "default": ["1"], "repaid": ["0"]},
                "features": features,
                "model": {"family": "scorecard"} if self.family == "scorecard" else sized,
                "economics": {"amount": "amount"},
                "policy": {"approve_below": 0.15, "decline_from": 0.25, "rules": [rule]},
                "holdout": {"epsilon": 0.05, **caps},
                "counterfactual": {"treatments": ["feature_1"]},
            }
        )

    def columns(self, count: int, seed: int) -> dict[str, NDArray[Any]]:
        rng = np.random.default_rng(seed)
        rows = rng.normal(size=(count, self.numbers))
        rows[:, 0] = np.exp(9.6 + 0.5 * rows[:, 0])
        names = ["amount", *(f"feature_{number}" for number in range(1, self.numbers))]
        levels = np.array([f"level {number}" for number in range(_LEVELS)], dtype=object)
        return dict(zip(names, rows.round(3).T, strict=True)) | {
            f"category_{number}": rng.choice(levels, count) for number in range(self.categories)
        }

    def features(self, count: int = 2_000) -> list[dict[str, Any]]:
        """Applicants whom the model has not seen, as requests' `features`."""
        columns = self.columns(count, seed=2)
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def bundle(self, cache: Path) -> Bundle:
        file = cache / f"{self.name}.json"
        if not file.exists():
            cache.mkdir(parents=True, exist_ok=True)
            file.write_bytes(self._fit().to_bytes())
        return Bundle.from_bytes(file.read_bytes())

    def _fit(self) -> Bundle:
        count, rng = 20_000 if self.trained else 8_000, np.random.default_rng(1)
        columns = self.columns(count, seed=0)
        x = np.array([columns[f"feature_{n}"] for n in range(1, min(self.numbers, 22))]).T
        risk = -2.2 + x @ np.linspace(0.45, 0.02, x.shape[1]) + 0.3 * x[:, 1] * x[:, 2]
        loans = bundling.TrainingSet(columns, rng.random(count) < expit(risk))
        source = {"pd_meaning": self.product.outcome.pd_meaning}
        if self.trained:
            return bundling.fit_bundle(self.product, loans, source=source, progress=lambda _: None)
        model = self._table() if self.family == "score table" else self._unpruned(loans)
        return bundling.validated_bundle(
            self.product,
            model,
            loans,
            unseen=np.arange(count) % 4 == 0,  # seen, in truth: only its speed matters
            probes=probes_of(model),
            facts=source,
            progress=lambda _: None,
        )

    def _table(self) -> RiskModel:
        starts = np.linspace(-5, 4, 19)
        pds = expit(-2 + 0.45 * starts)
        return score_table_model(
            feature="feature_1", starts=starts.tolist(), pds=pds, unscored_pd=None
        )

    def _unpruned(self, loans: bundling.TrainingSet) -> RiskModel:
        encoder = Encoder.fit(loans.columns, list(loans.columns))
        rows = xgboost.DMatrix(
            encoder.encode(loans.columns),
            loans.defaulted,
            feature_types=encoder.feature_types,
            enable_categorical=True,
        )
        settings = {
            "objective": "binary:logistic",
            "max_depth": self.depth,
            "eta": 0.003,
            "min_child_weight": 0,
            "subsample": 0.5,
            "max_bin": 32,
            "colsample_bytree": min(1, 16 / len(encoder.names)),
        }
        booster = xgboost.train(settings, rows, self.trees or 1).save_raw("json").decode()
        return RiskModel(encoder=encoder, booster=booster, calibration=Platt(slope=1, intercept=0))


def booster_of(bundle: Bundle) -> xgboost.Booster:
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(bundle.model.booster.encode()))


USUAL = Shape("benchmark", 22, trees=300, depth=4, trained=True)
FORESTS = [
    Shape(f"forest-{numbers}-{depth}", numbers, trees=1_000, depth=depth)
    for numbers in (5, 200)
    for depth in (3, 8)
] + [Shape("categories", 5, categories=20, trees=1_000, depth=6)]
OTHERS = [
    Shape("scorecard", 22, family="scorecard", trained=True),
    Shape("score-table", 5, family="score table"),
]
