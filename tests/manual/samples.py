"""Small simulated files, under the names that the manual gives to a reader's own."""

import datetime
import shutil

import numpy as np
import polars as pl
import tomlkit

from counterlend.demo.lender import TAPE
from tests.manual.pages import blocks


def make_quick(product_file):
    """State the model's size, as a reader may, so that training does not search for it."""
    document = tomlkit.parse(product_file.read_text())
    document["model"] = {"trees": 30, "depth": 2, "learning_rate": 0.2, "compare": False}
    product_file.write_text(tomlkit.dumps(document))


def home_equity(folder):
    import xgboost

    rng, rows = np.random.default_rng(0), 2_000
    loans = pl.DataFrame(
        {
            "LOAN": rng.integers(20, 400, rows) * 100,
            "VALUE": rng.integers(400, 2_000, rows) * 100,
            "DEBTINC": rng.normal(35, 7, rows).round(1),
            "JOB": rng.choice(["Office", "Sales", "Self"], rows),
        }
    )
    bad = (loans["DEBTINC"].to_numpy() - 44) / 6 + rng.logistic(size=rows) > 0
    loans.with_columns(BAD=bad.astype(int)).write_csv(folder / "loans.csv")
    loans.head(20).with_columns(fraud_flag=False).write_csv(folder / "applicants.csv")
    (folder / "home-equity.toml").write_text(blocks("product-file", "toml")[0])
    make_quick(folder / "home-equity.toml")
    inputs = loans.to_pandas().astype({"JOB": "category"}).assign(LTV=lambda x: x.LOAN / x.VALUE)
    model = xgboost.XGBClassifier(
        n_estimators=10, max_depth=2, enable_categorical=True, monotone_constraints={"DEBTINC": 1}
    )
    model.fit(inputs, bad).get_booster().save_model(folder / "model.json")


def auto_loan(folder, demo_home):
    for name in "auto-loan.toml", "auto.toml", "next.toml":
        shutil.copy(demo_home / "auto-loan.toml", folder / name)
        make_quick(folder / name)
    loans = pl.read_csv(demo_home / TAPE).head(3_000)
    for name in "loans.csv", "tape.csv", "recent.csv":
        loans.write_csv(folder / name)
    event = f"A-1001,current,{datetime.datetime.now(datetime.UTC):%F}"
    (folder / "servicing.csv").write_text(f"application_id,event,occurred_on\n{event}\n")


def study(folder):
    """One tape on which each of the four designs can be tried."""
    rng, rows = np.random.default_rng(0), 2_400
    score, officer = rng.normal(660, 50, rows).round(), rng.integers(12, size=rows)
    branch, month = np.arange(rows) % 24, np.arange(rows) // 24 % 10
    columns = {
        "bad": rng.random(rows) < 0.25 - (score - 660) / 1_000,
        "autopay": rng.random(rows) < 0.5,
        "approved": rng.random(rows) < 0.2 + officer / 16,
        "new_rule": (branch < 12) & (month >= 5),
        "low_rate": score >= 660,
        "score": score,
        "income": rng.lognormal(11, 0.4, rows).round(),
        "region": rng.choice(["north", "south"], rows),
        "underwriter": [f"U-{number}" for number in officer],
        "branch": [f"B-{number}" for number in branch],
        "month": month,
    }
    loans = pl.DataFrame(columns).cast({pl.Boolean: pl.Int8})
    for name in "loans.csv", "pilot.csv":
        loans.write_csv(folder / name)
    return {"defaulted": loans["bad"].to_numpy(), "score": score}
