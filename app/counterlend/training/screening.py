"""Keep protected attributes and leaks of the outcome out of a model, unless they are intended."""

from counterlend.errors import InvalidInputError
from counterlend.tapes.loans import Loans
from counterlend.training.column_names import protected_basis
from counterlend.training.leaks import lone_auc, sample_rows
from counterlend_models.product import Product

# Whole credit models seldom reach this, let alone one column.
NEAR_PERFECT_AUC = 0.95


def check_features(product: Product, loans: Loans) -> None:
    """Refuse the product, naming every feature at fault. Formulas' inputs are checked too."""
    features, rows = product.feature_set, sample_rows(loans.defaulted)
    used = features.model_inputs
    faults = []
    for name, spec in product.features.items():
        if spec.intended or name not in used:
            continue
        values = loans.columns[name][rows]
        levels = set(values.tolist()) - {None} if values.dtype == object else set()
        if basis := protected_basis(name, levels) or protected_basis(spec.column or name):
            faults.append((name, f"looks like a protected attribute ({basis})"))
        elif spec.model and (auc := lone_auc(values, loans.defaulted[rows])) >= NEAR_PERFECT_AUC:
            fault = f"predicts the outcome almost perfectly by itself (AUC {auc:.3f})"
            faults.append((name, f"{fault}, so it was probably written after the outcome"))
    if faults:
        listed = "".join(f"\n  {name} {fault}." for name, fault in faults)
        raise InvalidInputError(
            f"Some features should not be in a model:{listed}\n"
            "Remove each from [features] or, if you mean to use it, give it intended = true.",
            [(f"features.{name}", fault) for name, fault in faults],
        )
