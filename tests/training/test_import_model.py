import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost

from counterlend.errors import InvalidInputError, NotFoundError, ReleaseRefusedError
from counterlend.registry.client import Registry
from counterlend.training.bundling import TrainingSet, fit_bundle
from counterlend.training.importing.boosters import import_booster
from counterlend.training.importing.score_tables import import_score_table
from counterlend_models.arrays import expit, take_rows
from counterlend_models.errors import InvalidModelError
from tests.risk.loans import FEATURES, loans, product
from tests.support.bank import Bank, application
from tests.training.office import Office

COLUMNS, DEFAULTED, TRUE_PD = loans(2_000)
# Not the product file's order.
FRAME = pd.DataFrame(COLUMNS)[["noise", "housing", "income", "dti"]].astype({"housing": "category"})
APPLICANT = {"dti": 0.43, "income": 40_000, "noise": 0}
SAVED = Path(__file__).with_name("saved_models")
BUREAU = {"fico": {"type": "number", "min": 300, "optional": True, "reason": "Bureau score"}}
TABLE = "score,pd\n300,0.45\n580,0.3\n670,0.15\n740,0.011\n,0.2\n"
# XGBoost sums in single precision.
CLOSE = {"abs": 1e-5}


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path)


def classifier(frame=FRAME, **options):
    options = {"n_estimators": 15, "max_depth": 3, "enable_categorical": True} | options
    return xgboost.XGBClassifier(**options).fit(
        frame, DEFAULTED, eval_set=[(frame, DEFAULTED)], verbose=False
    )


def imported(model, definition=None, order=(), **levels):
    content = model if isinstance(model, bytes) else bytes(model.get_booster().save_raw("ubj"))
    return import_booster(content, definition or product(), order=order, levels=levels).model


def served(office, model, *options):
    model.save_model(office.folder / "model.json")
    office.run("import-model", office.file(product()), office.folder / "model.json", *options)
    return office.bundle("small", 1)


@pytest.fixture(params=["trained", "imported", "imported after save_best"])
def housing_bank(request, office):
    """A live model, and its PDs for APPLICANT by housing as its trainer gives them."""
    three = pd.DataFrame([APPLICANT | {"housing": h} for h in ("mort", "own", "rent")])
    if request.param == "trained":
        bundle = fit_bundle(product(), TrainingSet(COLUMNS, DEFAULTED), source={}, progress=len)
        booster = xgboost.Booster(model_file=bytearray(bundle.model.booster.encode()))
        matrix = [[0.43, 40_000, code, 0] for code in (1, 2, 3)]
        margins = booster.inplace_predict(np.array(matrix), predict_type="margin")
        expected = expit(bundle.model.calibration.log_odds(margins))
    else:
        sliced = request.param.endswith("save_best")
        stop = xgboost.callback.EarlyStopping(rounds=3, save_best=True)
        model = classifier(callbacks=[stop] * sliced)
        expected = model.predict_proba(three[FRAME.columns].astype({"housing": "category"}))[:, 1]
        bundle = served(office, model, *["--levels", "housing=mort,own,rent"] * sliced)
    with Bank(office.settings, bundle) as bank:
        yield bank, expected


def test_a_category_scores_the_same_every_way_and_an_unknown_one_borrows_no_neighbour(housing_bank):
    bank, expected = housing_bank
    levels = ["mort", "own", "rent", "RENT", "parents", "zzz"]

    def requests():
        return [application(APPLICANT | {"housing": each}, product="small") for each in levels]

    alone = [bank.post(request).json() for request in requests()]
    pds = [reply["pd"] for reply in alone]
    assert [reply["pd"] for reply in bank.decide_all(requests())] == pds
    assert [reply["pd"] for reply in bank.decide_all(requests()[::-1])] == pds[::-1]
    assert pds[:3] == pytest.approx(expected, **CLOSE)
    assert pds[3] == pds[2] != pds[4] == pds[5]
    assert [bool(reply["warnings"]) for reply in alone] == [False] * 4 + [True] * 2


def test_an_early_stopped_model_uses_the_classifiers_trees_for_scores_and_reasons():
    stopped = classifier()
    stopped.get_booster().set_attr(best_iteration="6")
    model = imported(stopped)
    assert model.forest.trees == 7
    assert model.pd(COLUMNS) == pytest.approx(stopped.predict_proba(FRAME)[:, 1], **CLOSE)
    data = xgboost.DMatrix(FRAME, enable_categorical=True)
    theirs = stopped.get_booster().predict(data, pred_contribs=True, iteration_range=(0, 7))
    ours = model.forest.contributions(model.encoder.encode(COLUMNS))
    assert ours == pytest.approx(theirs[:, :-1], **CLOSE)


def test_a_value_on_a_threshold_reaches_xgboosts_leaf_in_serving_and_explanation(office):
    step = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True)
    step.fit(FRAME, COLUMNS["dti"] >= 0.43)
    on = np.float32(0.43)
    values = [float(np.nextafter(on, np.float32(0))), 0.43, float(np.nextafter(on, np.float32(1)))]
    frame = FRAME.iloc[[0, 0, 0]].assign(dti=values, income=1.0)
    theirs = step.predict_proba(frame)[:, 1]
    assert theirs[0] < theirs[1] == theirs[2]
    bundle = served(office, step)
    with Bank(office.settings, bundle) as bank:
        replies = [bank.decide(row, product="small") for row in frame.to_dict("records")]
    assert [reply["pd"] for reply in replies] == pytest.approx(theirs, **CLOSE)
    model = bundle.model
    matrix = model.encoder.encode({n: frame[n].to_numpy(COLUMNS[n].dtype) for n in frame})
    explained = model.forest.contributions(matrix).sum(1) + model.forest.bias
    assert expit(explained) == pytest.approx(theirs, **CLOSE)


@pytest.mark.parametrize("suffix", ["json", "ubj"])
@pytest.mark.parametrize("version", ["2.1.4", "3.0.5", "3.2.0"])
def test_models_of_older_releases_load_and_their_contributions_add_up(version, suffix):
    content = (SAVED / f"xgboost-{version}.{suffix}").read_bytes()
    recorded = json.loads((SAVED / f"xgboost-{version}.scores.json").read_text())
    definition = product(features={name: FEATURES[name] for name in ("dti", "housing")})
    with pytest.raises(InvalidInputError, match="--levels housing="):
        imported(content, definition)
    model = imported(content, definition, housing=["Mort", "own", "rent"])
    dti, codes = np.array(recorded["x"]).T
    housing = np.array(["mort", "own", "rent"], dtype=object)[codes.astype(int)]
    matrix = model.encoder.encode({"dti": dti, "housing": housing})
    assert model.forest.bias < -2
    for margins in (
        model.log_odds(matrix),
        model.forest.contributions(matrix).sum(1) + model.forest.bias,
    ):
        assert margins == pytest.approx(recorded["margins"], **CLOSE)


def test_a_model_whose_base_score_is_misread_is_never_promoted(office):
    bundle = served(office, classifier())
    document = json.loads(bundle.model.booster)
    document["learner"]["learner_model_param"]["base_score"] = "[5E-1]"
    misread = bundle.model.model_copy(update={"booster": json.dumps(document)})
    with (
        Bank(office.settings, bundle) as bank,
        pytest.raises(ReleaseRefusedError, match="self-test"),
    ):
        bank.release(bundle.model_copy(update={"model": misread}), 2, force=True, reason="x")


def test_a_weighted_model_is_refused_until_it_is_recalibrated(office):
    weighted = classifier(scale_pos_weight=5)
    with pytest.raises(InvalidInputError, match="scale_pos_weight = 5"):
        served(office, weighted)
    columns, defaulted, truth = loans(4_000, seed=2)
    tape = office.tape(columns, bad=defaulted * 1)
    bundle = served(office, weighted, tape, "--calibration", "refit")
    # Three standard errors; as imported it is about 0.4.
    assert bundle.model.pd(columns).mean() == pytest.approx(truth.mean(), abs=0.02)
    assert (bundle.training["test_rows"], bundle.metrics["auc"] > 0.7) == (800, True)


def test_a_model_is_fetched_from_mlflow_as_bytes(office):
    client = Registry(office.settings)._client
    model = classifier()
    client.create_registered_model("theirs")
    for flavour in ("xgboost: {data: model.ubj, model_class: never.Imported}", "sklearn: {}"):
        folder = office.folder / flavour[:7]
        folder.mkdir()
        model.save_model(folder / "model.ubj")
        (folder / "MLmodel").write_text(f"flavors:\n  {flavour}\n")
        client.create_model_version("theirs", folder.as_uri())
    client.set_registered_model_alias("theirs", "prod", "1")
    file = office.file(product())
    result = office.json("import-model", file, "models:/theirs@prod", "--promote")
    assert (result["metrics"], result["pd_meaning"]) == ({}, "lifetime, resolved loans")
    scores = office.scores("small", office.tape(take_rows(COLUMNS, slice(50))))
    expected = model.predict_proba(FRAME[:50])[:, 1]
    assert scores["pd"].cast(float).to_numpy() == pytest.approx(expected, **CLOSE)
    with pytest.raises(InvalidInputError, match="not logged by mlflow"):
        office.run("import-model", file, "models:/theirs/2")
    for address in ("models:/theirs/3", "models:/theirs@none", "models:/nobody/1"):
        with pytest.raises(NotFoundError):
            office.run("import-model", file, address)


def test_models_that_cannot_be_served_faithfully_are_refused():
    numbers = FRAME.drop(columns="housing")
    accented = FRAME.assign(housing=FRAME["housing"].cat.rename_categories({"own": "öwn"}))
    whole = bytes(classifier().get_booster().save_raw("json"))
    in_ubjson = bytes(classifier().get_booster().save_raw("ubj"))
    for model, message in (
        (pickle.dumps({}), "pickle"),
        (whole[:-200], "not a whole"),
        (b"", "not a whole"),
        (b"[1]", "not a whole"),
        (whole.replace(b'"trees":', b'"weight_drop": [0.5], "trees":'), "dropout"),
        (in_ubjson.replace(b"tree_info", b"weight_drop"), "dropout"),
        (classifier(objective="binary:hinge"), "binary:hinge"),
        (classifier(numbers), "does not read housing"),
        (classifier(numbers.to_numpy()), "--features"),
        (classifier(FRAME.rename(columns={"dti": "DTI"})), "Did you mean 'dti'"),
        (classifier(FRAME.assign(housing=1)), "housing as a number"),
        (classifier(accented), "--levels housing="),
    ):
        with pytest.raises(InvalidInputError, match=message):
            imported(model)
    with pytest.raises(InvalidInputError, match="more categories"):
        imported(whole, housing=["mort"])
    with pytest.raises(InvalidModelError):
        imported(whole.replace(b'"left_children":[1,', b'"left_children":[999,', 1))


def test_a_score_table_goes_live_with_no_tape_and_meets_its_cutoffs_exactly(office):
    file = office.file(product({}, features=BUREAU))
    (table := office.folder / "t.csv.gz").write_bytes(gzip.compress(TABLE.encode()))
    printed = office.run("import-model", file, table, "--promote")
    assert "No tape was given" in printed
    assert "1.10%" in office.logged("report.html")[0].read_text()
    ficos = [300, 579.5, 580, 670, 739, 740, 999, None]
    scores = office.scores(
        "small", office.tape({"id": np.arange(8), "fico": np.array(ficos, float)})
    )
    pds = scores["pd"].cast(float).to_list()
    assert pds == pytest.approx([0.45, 0.45, 0.3, 0.15, 0.15, 0.011, 0.011, 0.2], rel=1e-14)
    assert [each[0] for each in scores["decision"]] == list("dddrraar")
    with Bank(office.settings, office.bundle("small", 1)) as bank:
        replies = [bank.decide({"fico": fico}, product="small") for fico in ficos]
    assert [reply["pd"] for reply in replies] == pds
    assert replies[0]["reasons"] == [{"code": "fico", "text": "Bureau score"}]


@pytest.mark.parametrize(
    "text",
    [
        "FICO;PD\n740+;1,1%\n670-739;15%\n580 to 669;30%\n300–579;45%\nNo score;20%\n",
        "FICO Band,PD\n<580,45%\n580-669,30%\n670-739,15%\n≥ 740,1.1%\nNo score,20%\n",
        "Credit score,PD\n740 and over,.011\n739-670,.15\n669-580,.3\n579 or less,.45\n,.2\n",
        TABLE + "\nSource: the bureau's odds chart\n",
        "Min,Max,Default rate (%)\n300,579,45\n580,669,30\n670,739,15\n740,,1.1\n,,20\n",
    ],
)
def test_a_table_as_people_type_it_is_the_same_table(tmp_path, text):
    models = []
    for each in (TABLE, text):
        (tmp_path / "t.csv").write_text(each, encoding="utf-8")
        models.append(import_score_table(tmp_path / "t.csv", product({}, features=BUREAU)).model)
    assert models[0].model_dump() == models[1].model_dump()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.15", "0.51", "rows 3 and 4 have PDs that run the wrong way"),
        ("0.15", "15", "row 4: a PD is above 0 and below 1"),
        ("0.011", "0", "row 5: a PD"),
        ("670", "580", "same score"),
        ("580,", "580-700,", "overlap"),
        ("580,", "580-600,", "gap"),
        ("300", "350", "no PD below 350"),
        (",0.2\n", "", "a row with a PD and an empty score"),
        ("pd", "pd %", "fractions or percents"),
        ("740", ">739", "row 5: write the band as"),
        ("300", "<250", "row 2: the band has no lowest score"),
        ("pd", "other", "no score table"),
    ],
)
def test_a_faulty_table_is_refused_by_row(tmp_path, old, new, message):
    (tmp_path / "t.csv").write_text(TABLE.replace(old, new))
    with pytest.raises(InvalidInputError, match=message):
        import_score_table(tmp_path / "t.csv", product({}, features=BUREAU))
