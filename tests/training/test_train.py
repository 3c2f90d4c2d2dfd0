import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from counterlend.charts.states import CODES, TILES
from counterlend.errors import InvalidInputError, NotFoundError, ReleaseRefusedError
from counterlend.training.bundling import TrainingSet, fit_bundle
from counterlend.training.champion import Champion
from counterlend.training.report.digest import digest
from counterlend.training.report.page import render_report
from counterlend_models.arrays import take_rows
from counterlend_models.bundle import Bundle
from counterlend_models.errors import InvalidModelError
from counterlend_models.risk.metrics import auc
from counterlend_models.risk.splits import unseen_rows
from tests.risk.loans import FEATURES, QUICK, loans, product
from tests.training.office import Office

COLUMNS, DEFAULTED, TRUE_PD = loans(2_000)
LOANS = TrainingSet(COLUMNS, DEFAULTED)
UNSEEN = unseen_rows(defaulted=DEFAULTED, dates=None, seed=0)
ALONE = QUICK | {"compare": False}
OUTCOME = {"column": "bad", "default": ["1"], "repaid": ["0"]}


def fit(definition=None, training_set=LOANS, **options):
    definition = definition or product()
    return fit_bundle(definition, training_set, source={}, progress=lambda _: None, **options)


def report(bundle):
    return render_report(bundle, version=1, made=datetime(2026, 1, 1, tzinfo=UTC))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.charts = [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.text += data
        elif self.tags[-1][1].get("type") == "application/json":
            self.charts.append(json.loads(data))


def test_train_compares_families_and_logs_its_report(tmp_path):
    office, rng = Office(tmp_path), np.random.default_rng(0)
    tape = office.tape(
        COLUMNS,
        bad=DEFAULTED * 1,
        bureau=(800 - 300 * TRUE_PD + rng.normal(0, 90, 2_000)).round(),
        state=rng.choice(["GA", "NY", "Texas"], 2_000),
        sex=rng.choice(["f", "m"], 2_000),
        opened=(np.datetime64("2020-01-01") + (np.arange(2_000) // 4).astype("m8[D]")).astype(str),
    )
    definition = product(QUICK | {"incumbent": "bureau"}, outcome=OUTCOME | {"date": "opened"})
    result = office.json("train", office.file(definition), tape)
    rivals = {rival["name"]: rival for rival in result["comparisons"]}
    assert list(rivals) == ["Scorecard", "XGBoost, fewer features", "Neural network", "bureau"]
    assert {rival["rows"] for rival in rivals.values()} == {400}
    assert rivals["bureau"]["auc"]["value"] > 0.55
    assert rivals["bureau"]["p_value"] < 0.01
    assert (result["split"], result["tested_from"]) == ("out of time", "2021-02-04")
    assert "champion_auc" not in result["metrics"]

    [logged], page = office.logged("report.html"), Page(Path(result["report"]).read_text("utf-8"))
    assert result["sha256"] in logged.read_text("utf-8")
    for expected in (f"{result['metrics']['auc']:.3f}", "By state", "By sex", "2021-03", "Gini"):
        assert expected in page.text
    assert sum("<b>TX</b><br>" in str(chart) for chart in page.charts) == 2
    assert not [a for _, a in page.tags if "src" in a or not a.get("href", "#").startswith("#")]


@pytest.mark.parametrize("model", [{"family": "best", "learning_rate": 0.3}, QUICK])
def test_no_choice_depends_on_the_test_rows(model):
    scrambled = {name: np.where(UNSEEN, values[::-1], values) for name, values in COLUMNS.items()}
    one, other = (fit(product(model), TrainingSet(c, DEFAULTED)) for c in (COLUMNS, scrambled))
    assert one.model.model_dump() == other.model.model_dump()
    assert one.metrics["auc"] > other.metrics["auc"] + 0.1


def test_the_champion_is_scored_on_the_same_rows_and_its_overlap_is_stated():
    live = fit(product({"family": "scorecard"}))
    same = fit(champion=Champion(3, live))
    expected = auc(score=live.model.pd(take_rows(COLUMNS, UNSEEN)), defaulted=DEFAULTED[UNSEEN])
    assert (same.metrics["champion_auc"], same.training["champion_version"]) == (expected, 3)
    assert "may have been trained" not in report(same)
    reshuffled = fit(product(QUICK | {"seed": 1}), champion=Champion(3, live))
    assert reshuffled.training["champion_may_have_seen_test_rows"]
    assert "may have been trained on these test rows" in report(reshuffled)


def test_a_champion_trained_on_earlier_dates_has_not_seen_later_loans():
    days = np.datetime64("2020-01-01") + np.arange(2_000).astype("m8[D]")
    early, late = (replace(LOANS, dates=days + np.timedelta64(shift, "D")) for shift in (0, 500))
    late = replace(late, defaulted=DEFAULTED ^ (np.arange(2_000) == 0))
    for old, new, seen in ((early, late, False), (late, early, True)):
        bundle = fit(training_set=new, champion=Champion(1, fit(training_set=old)))
        assert bundle.training["champion_may_have_seen_test_rows"] is seen


def test_a_champion_that_cannot_score_the_tape_is_not_compared():
    fewer = product(features={"dti": FEATURES["dti"]})
    bundle = fit(
        fewer, TrainingSet({"dti": COLUMNS["dti"]}, DEFAULTED), champion=Champion(1, fit())
    )
    assert "champion_auc" not in bundle.metrics
    assert "It reads income, housing, noise, which the tape lacks" in digest(bundle)


def test_the_grid_is_carried_over_logged_and_its_sign_flips_flagged(tmp_path):
    office, features = Office(tmp_path), FEATURES | {"dti": {"type": "number"}}
    file = office.file(product(ALONE, features=features, counterfactual={"treatments": ["dti"]}))
    office.run("train", file, office.tape(COLUMNS, bad=DEFAULTED * 1), "--promote")
    columns, defaulted, _ = loans(2_000, seed=7, dti_effect=-5)
    printed = office.run("train", file, office.tape(columns, bad=defaulted * 1))
    first, second = (office.bundle("small", version) for version in (1, 2))
    assert first.grid.cells
    assert first.grid.version == second.grid.version
    assert second.training["grid_changes"]["counts"]["sign flip"] >= 10
    assert "(sign flip)" in printed
    assert second.metrics["champion_auc"] < 0.5 < second.metrics["auc"]
    assert [len(json.loads(path.read_text())["cells"]) for path in office.logged("grid.json")] == [
        len(first.grid.cells)
    ] * 2


def test_underwriters_decisions_are_labelled_and_set_the_cutoff(tmp_path):
    office = Office(tmp_path)
    definition = product(
        ALONE | {"wrong_rejections": 0.03}, outcome=OUTCOME | {"purpose": "underwriter"}
    )
    tape = office.tape(COLUMNS, bad=DEFAULTED * 1)
    printed = office.run("train", office.file(definition), tape, "--promote")
    assert not re.search(r"(?i)default rate|defaulted|mean PD", printed)
    assert not re.search(
        r"(?i)default rate|defaults|mean PD", Page(report(office.bundle("small", 1))).text
    )
    fresh, rejected, _ = loans(10_000, seed=3)
    scores = office.scores("small", office.tape(fresh))
    assert 0.01 < (scores["decision"].to_numpy()[~rejected] == "decline").mean() < 0.03
    assert scores["expected_loss"].null_count() == len(scores)
    assert set(scores["pd_meaning"]) == {"rejection by an underwriter, not default"}


@pytest.mark.parametrize(
    "names", [["housing"], ["dti"], ["dti", "empty", "flat", "blank"]], ids=str
)
def test_thin_and_empty_features_are_compared_and_reported(names):
    optional = {"type": "number", "optional": True}
    specs = FEATURES | {
        "empty": optional,
        "flat": optional,
        "blank": optional | {"type": "category"},
    }
    odd = {"empty": np.full(2_000, np.nan), "flat": np.ones(2_000), "blank": np.full(2_000, None)}
    columns = {name: (COLUMNS | odd)[name] for name in names}
    definition = product(features={name: specs[name] for name in names})
    bundle = fit(definition, TrainingSet(columns, DEFAULTED, groups=odd), compare=True)
    bundle.self_test()
    assert bundle.findings.features[0].name == names[0]
    assert "empty" not in bundle.model.used
    assert all(rival.auc.value > 0.55 for rival in bundle.findings.contenders)
    assert not re.search(r"\b(nan|None)\b", Page(report(bundle)).text)


def test_tolerances_are_refused_for_a_default_model():
    with pytest.raises(InvalidInputError, match="underwriters' decisions"):
        fit(product(QUICK | {"wrong_rejections": 0.03}))


def test_a_behavioural_model_scores_by_version_and_never_goes_live(tmp_path):
    office = Office(tmp_path)
    file = office.file(
        product(
            {"family": "scorecard", "compare": False}, outcome=OUTCOME | {"purpose": "behavioural"}
        )
    )
    tape = office.tape(COLUMNS, bad=DEFAULTED * 1)
    assert "--version 1" in office.run("train", file, tape)
    assert "(base points),everyone" in office.logged("points.csv")[0].read_text()
    with pytest.raises(ReleaseRefusedError, match="behavioural"):
        office.run("promote", "small", 1)
    with pytest.raises(NotFoundError, match="--version; the latest is 1"):
        office.scores("small", tape)
    assert office.scores("small", tape, "--version", 1)["pd"].null_count() == 0


@pytest.mark.parametrize("model", [QUICK, {"family": "scorecard"}])
def test_users_text_stays_text_in_the_report(model):
    name, level = "<b>x</b><img src=a>", "</script><a href='//a.test'>"
    housing = np.where(COLUMNS["housing"] == "rent", level, COLUMNS["housing"])
    definition = product(model, features={"dti": FEATURES["dti"], name: FEATURES["housing"]})
    columns = {"dti": COLUMNS["dti"], name: housing}
    page = Page(report(fit(definition, TrainingSet(columns, DEFAULTED, groups={name: housing}))))
    assert name in page.text
    assert level in page.text
    assert not {"img", "b"} & {tag for tag, _ in page.tags}
    assert "&lt;" in str(page.charts)
    assert not re.search("<(a|b|img|/script)", str(page.charts))


@pytest.mark.parametrize("model", [QUICK, {"family": "scorecard"}])
def test_the_self_test_catches_a_changed_model(model):
    bundle = Bundle.from_bytes(fit(product(model)).to_bytes())
    bundle.self_test()
    other = fit(product(model | {"seed": 1})).model
    with pytest.raises(InvalidModelError, match="self-test"):
        bundle.model_copy(update={"model": other}).self_test()


def test_the_map_has_every_state_once():
    assert len(TILES) == 52
    assert set(TILES) == set(CODES.values())
