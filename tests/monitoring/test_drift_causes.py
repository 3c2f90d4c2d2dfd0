"""One problem at a time in the simulator. `benchmarks/monitor_alerts.py` measures the rates."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pytest

from counterlend_models.arrays import expit, logit
from counterlend_models.bundle import Bundle
from counterlend_models.monitors.feed import check_feed
from tests.support.bank import changed, recalibrated
from tests.support.drifting import PLANTS, Plant, lend, monitor

NOTHING = Plant()


def lent(bundle, plant=NOTHING, per_month=1_200, **options):
    return lend(bundle, plant, per_month=per_month, rng=np.random.default_rng(0), **options)


def raised(report):
    return [(alert.code, alert.subject) for alert in report.alerts]


@pytest.fixture(scope="module")
def healthy(bundle):
    return lent(bundle)


@pytest.mark.parametrize("name", PLANTS)
def test_each_problem_raises_its_own_alert_and_no_other(bundle, name):
    plant = PLANTS[name]
    # What shows in the inputs needs no matured loans.
    months = 4 if plant.subject and plant.months <= 1 else 24
    report = monitor(bundle, *lent(bundle, plant, months=months))
    assert raised(report) == [(plant.code, plant.subject)]


@pytest.mark.parametrize(
    "name", ["months employed goes null", "credit score is mirrored", "income is sent in cents"]
)
def test_mending_a_fault_that_the_reference_holds_raises_nothing(bundle, name):
    plant = PLANTS[name]
    book, sent, deliveries = lent(bundle, months=4)
    values = sent[plant.subject]
    early = book.log.decided_on < np.datetime64("2024-04-01")
    sent[plant.subject] = np.where(early, plant.sent(values), values)
    assert raised(monitor(bundle, book, sent, deliveries)) == []
    sent["loan_amount"] = sent["loan_amount"] * np.where(early, 1, 1.3)
    assert raised(monitor(bundle, book, sent, deliveries)) == [("feature_shift", "loan_amount")]


def test_a_healthy_lender_gets_every_section_and_no_alert(bundle, healthy):
    report = monitor(bundle, *healthy)
    assert report.alerts == []
    assert report.psi.keys() == bundle.product.features.keys()
    for figure in report.split.conditional, report.split.covariate, report.policy_shift.effect:
        assert figure.interval[0] < 0 < figure.interval[1]
    agreed = {(one.feature, one.source) for one in report.signs.probes if one.verdict == "agrees"}
    assert agreed >= {("credit_score", "outcomes"), ("loan_amount", "training")}
    assert {row.months_on_book for row in report.arrears.vintages} == {3, 6}
    assert sum(month.applications for month in report.months) == 24 * 1_200


def test_riskier_applicants_are_covariate_drift_and_call_for_no_retraining(bundle):
    plant = Plant(subject="credit_score", months=18, real=lambda score: score - 30)
    report = monitor(bundle, *lent(bundle, plant, per_month=2_000))
    split = report.split
    assert raised(report) == [("feature_shift", "credit_score")]
    assert report.inputs.score.follows == "credit_score"
    assert split.covariate.interval[0] > 0.015
    assert split.conditional.interval[0] < 0 < split.conditional.interval[1]
    parts = split.covariate.estimate + split.conditional.estimate
    assert parts == pytest.approx(split.current_rate.estimate - split.reference_rate.estimate)


@pytest.mark.parametrize("name", ["everyone's odds rise by 60%", "hourly workers' odds triple"])
def test_a_new_model_clears_the_drift_only_if_it_has_learned_it(bundle, name):
    plant = PLANTS[name]
    book, sent, deliveries = lent(bundle, plant)
    unchanged = replace(book, scored_live=~book.scored_live)
    learned = replace(unchanged, pd=expit(logit(book.pd) + plant.risk(sent)))
    assert (plant.code, plant.subject) in raised(monitor(bundle, unchanged, sent, deliveries))
    assert raised(monitor(bundle, learned, sent, deliveries)) == []


def test_a_model_that_was_always_too_hopeful_is_miscalibrated_and_has_not_drifted(bundle):
    hopeful = recalibrated(bundle, -0.6)
    assert raised(monitor(hopeful, *lent(hopeful))) == [("miscalibrated", None)]


def test_a_feed_that_never_reports_a_default_alerts_even_under_a_lifetime_pd(bundle):
    report = monitor(bundle, *lent(bundle, Plant(months=24, risk=lambda _: -50)))
    assert bundle.training["pd_meaning"].startswith("lifetime")
    assert raised(report) == [("miscalibrated", None)]
    assert "servicer's export" in report.alerts[0].action
    assert raised(monitor(bundle, *lent(bundle, Plant(months=24, risk=lambda _: -1.5)))) == []


def test_a_miss_that_is_short_of_an_alert_does_not_read_as_all_clear(bundle, healthy):
    book, *rest = healthy
    fitting = monitor(bundle, *healthy)
    # The miss is set against these loans' own rate, which chance moves by about a tenth.
    approved = fitting.calibration.approved
    pd = book.pd * approved.default_rate.estimate / approved.predicted / 1.25
    report = monitor(bundle, replace(book, pd=pd.clip(max=1)), *rest)
    assert report.alerts == []
    assert "Watch the calibration: approved applicants default at" in report.reading
    assert "Watch" not in fitting.reading


def in_last_month(book):
    return book.log.decided_on > np.datetime64(book.log.labels.as_of - dt.timedelta(30))


@pytest.mark.parametrize(("every", "rate"), [(10**9, "0.0%"), (25, "4.0%")])
def test_a_rare_flag_that_dies_or_multiplies_alerts_despite_its_small_psi(bundle, every, rate):
    book, sent, deliveries = lent(bundle, months=4, per_month=3_000)
    flagged = np.arange(1, len(book.log) + 1) % every == 0
    sent["fraud_flag"] = np.where(in_last_month(book), flagged, sent["fraud_flag"])
    report = monitor(bundle, book, sent, deliveries)
    assert raised(report) == [("feature_shift", "fraud_flag")]
    assert report.psi["fraud_flag"] < 0.1
    assert f"true for {rate}" in report.alerts[0].reading


def test_an_input_that_broke_lately_does_not_hide_an_old_change_in_its_tie(bundle):
    book, sent, deliveries = lent(bundle, PLANTS["vehicle age's effect grows"])
    sent["vehicle_age"] = np.where(in_last_month(book), np.nan, sent["vehicle_age"])
    found = raised(monitor(bundle, book, sent, deliveries))
    assert found == [("feature_missing", "vehicle_age"), ("conditional_drift", "vehicle_age")]


def test_an_input_that_broke_long_ago_explains_the_change_in_its_tie(bundle):
    plant = Plant(subject="credit_score", months=18, sent=lambda score: 1370 - score)
    assert raised(monitor(bundle, *lent(bundle, plant))) == [("sign_flip", "credit_score")]


@pytest.mark.parametrize(
    ("shift", "risk", "code"), [(-0.6, 0, "miscalibrated"), (0, 0.47, "conditional_drift")]
)
def test_bad_manual_approvals_and_a_bad_model_do_not_hide_each_other(bundle, shift, risk, code):
    model = recalibrated(bundle, shift)
    plant = replace(PLANTS["people approve those who default"], risk=lambda _: risk)
    assert raised(monitor(model, *lent(model, plant))) == [(code, None), ("policy_shift", None)]


def test_drift_is_found_when_retention_has_erased_the_earlier_loans(bundle):
    book, *rest = lent(bundle, PLANTS["everyone's odds rise by 60%"])
    old = book.log.decided_on < np.datetime64("2024-07-01")
    columns = {
        name: np.where(old, None if values.dtype == object else np.nan, values)
        for name, values in book.columns.items()
    }
    report = monitor(bundle, replace(book, columns=columns, erased=np.flatnonzero(old)), *rest)
    assert raised(report) == [("conditional_drift", None)]
    assert report.split.odds_ratio.interval[0] < 1.6 < report.split.odds_ratio.interval[1]
    assert report.policy_shift.effect.interval[0] > 0


def test_a_model_at_odds_with_its_tape_does_not_hide_drift(bundle):
    document = bundle.model_dump()
    for effect in document["effects"]["fitted"].values():
        effect["coefficients"] = [-one for one in effect["coefficients"]]
    contrary = Bundle.model_validate(document)
    found = raised(monitor(contrary, *lent(bundle, PLANTS["everyone's odds rise by 60%"])))
    assert {("sign_flip", "loan_amount"), ("conditional_drift", None)} <= set(found)
    assert len(found) == len(set(found))


def test_nor_does_an_input_that_was_always_sent_the_wrong_way_round(bundle):
    plant = replace(PLANTS["credit score was always mirrored"], risk=lambda x: 0.7 * late(x))

    def late(columns):
        return np.arange(len(columns["income"])) >= 6 * 1_200

    found = raised(monitor(bundle, *lent(bundle, plant)))
    assert found == [("sign_flip", "credit_score"), ("conditional_drift", None)]


def test_defaults_say_nothing_of_a_model_of_rejections(bundle):
    product = changed(bundle.product, outcome={"purpose": "underwriter"}, holdout={"epsilon": 0})
    history = lent(bundle, PLANTS["everyone's odds rise by 60%"], per_month=300)
    report = monitor(bundle.model_copy(update={"product": product}), *history)
    assert (report.alerts, report.split.change) == ([], None)
    assert "underwriter's rejection" in report.split.reading


@pytest.mark.parametrize(
    ("every", "silent", "stale"), [(1, 14, False), (1, 15, True), (30, 44, False), (30, 46, True)]
)
def test_a_feed_is_stale_by_its_own_rhythm(healthy, every, silent, stale):
    log = healthy[0].log
    days = [log.labels.as_of - dt.timedelta(silent + every * nth) for nth in range(10)]
    feed, alerts = check_feed(log, dict.fromkeys(days, 500))
    assert (feed.silent_days, bool(alerts)) == (silent, stale)


def test_a_feed_that_never_began_is_stale(healthy):
    assert "approvals are over 150 days old" in check_feed(healthy[0].log, {})[1][0].reading
