import numpy as np

from counterlend_models.arrays import row_count
from counterlend_models.causal.questions import answer_questions
from counterlend_models.product import Product

TYPICAL = {
    "credit_score": 660.0,
    "income": 52_000.0,
    "loan_amount": 19_000.0,
    "vehicle_value": 21_000.0,
    "vehicle_age": 4.0,
    "term_months": 60.0,
    "months_employed": 40.0,
    "employment": "salaried",
    "cosigner": 0.0,
    "fraud_flag": 0.0,
}


def altered(product, **tables):
    return Product.model_validate(product.model_dump() | tables)


def with_counterfactual(product, **settings):
    return altered(product, counterfactual=settings)


def applicant(**values):
    return {
        name: np.array([value], dtype=object if name == "employment" else float)
        for name, value in (TYPICAL | values).items()
    }


def ask_all(trained, supplied, intervention, outcome=None):
    count = row_count(supplied)
    questions = {"interventions": [intervention] * count, "outcomes": [outcome] * count}
    return answer_questions(supplied=supplied, **questions, **trained)


def ask(trained, intervention, outcome=None, **values):
    return ask_all(trained, applicant(**values), intervention, outcome)[0]
