import numpy as np
import pytest

from counterlend_models.causal.fitting import fit_effects
from counterlend_models.product import Product
from counterlend_models.risk.boosting import fit_risk_model
from counterlend_models.risk.settings import ModelSettings
from counterlend_models.simulator.lender import Lender, auto_loan
from tests.causal.asking import with_counterfactual


@pytest.fixture(scope="session")
def loans():
    return Lender().applicants(14_000, np.random.default_rng(0))


@pytest.fixture(scope="session")
def trained(loans):
    """The simulated lender's product, model and effects, as keyword arguments."""
    treatments = ["loan_amount", "income", "cosigner", "employment", "months_employed"]
    product: Product = with_counterfactual(auto_loan(), treatments=[*treatments, "loan_to_value"])
    data = {"columns": product.feature_set.derive(loans.columns), "defaulted": loans.defaults}
    settings = ModelSettings(trees=50, depth=3, learning_rate=0.2)
    model = fit_risk_model(features=product.feature_set, settings=settings, **data).model
    effects = fit_effects(product=product, model=model, **data)
    return {"product": product, "model": model, "effects": effects}
