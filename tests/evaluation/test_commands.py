"""The commands on files, on one machine and on a cluster."""

import json

import numpy as np
import polars as pl
import pytest

from benchmarks import evaluation_worlds as worlds
from benchmarks.evaluation_cluster import local_cluster, write_parts
from counterlend.errors import InvalidInputError
from counterlend.evaluation.entries import list_entries
from counterlend.evaluation.rechecking import recheck
from counterlend.releases.release import live_release
from counterlend.settings import Settings
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.did import estimate_did
from counterlend_models.simulator.lender import Lender
from tests.support.bank import NAME, Bank
from tests.support.commands import invoke

RDD = "--outcome", "outcome", "--running", "running", "--cutoff", "660"
DML = (
    "--outcome",
    "y",
    "--treatment",
    "t",
    "--controls",
    "x0, x1,kind",
    "--folds",
    "2",
    "--trees",
    "10",
)


def saved(path, data):
    pl.DataFrame({k: v for k, v in data.items() if isinstance(v, np.ndarray)}).write_csv(path)
    return path


def estimate(bank, *words):
    return json.loads(invoke(bank, "estimate", *words, "--json"))


@pytest.fixture(scope="module")
def idle_bank(tmp_path_factory, bundle):
    """Shared by the tests that store nothing."""
    with Bank(Settings(tmp_path_factory.mktemp("idle")), bundle) as bank:
        yield bank


@pytest.fixture
def scores(tmp_path):
    return saved(tmp_path / "scores.csv", worlds.threshold(np.random.default_rng(0))[0])


def test_the_variation_comes_first_then_the_estimate_then_the_checks(idle_bank, tmp_path):
    data = worlds.officers(np.random.default_rng(0))[0]
    data["<b>who</script>"] = np.char.add("officer ", data.pop("officer").astype(str))
    words = "--outcome", "Outcome", "--treatment", "treatment", "--officer", "<b>who</script>"
    text = invoke(
        idle_bank,
        "estimate",
        "iv",
        saved(tmp_path / "a.csv", data),
        *words,
        "--html",
        tmp_path / "a.html",
    )
    assert text.index("Compares cases") < text.index("95% interval") < text.index("first_stage")
    page = (tmp_path / "a.html").read_text()
    assert "First stage" in page
    assert "<b>who" not in page


@pytest.mark.parametrize(
    "period", ["{0}", "2024-{0:02}-01", "{0}/15/2024", "{1}Q{2}", "Q{2} {1}", "{2}.{1}"]
)
def test_periods_may_be_numbers_dates_or_quarters(idle_bank, tmp_path, period):
    data = worlds.rollout(np.random.default_rng(0), [4, 7, 99] * 4, periods=12, loans=5)[0]
    written = {
        "time": np.array([period.format(t + 1, 2020 + t // 4, t % 4 + 1) for t in data["time"]]),
        "treatment": np.where(data["treatment"], "yes", "no"),
    }
    words = [word for name in data for word in (f"--{name}", name)]
    found = estimate(idle_bank, "did", saved(tmp_path / "a.csv", data | written), *words)
    assert found["estimate"] == pytest.approx(estimate_did(**data).estimate)
    assert {"std_error", "interval", "diagnostics"} <= found.keys()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (RDD[:4], "give --cutoff"),
        ((*RDD, "--product", NAME), "either a file or --product"),
        ((*RDD, "--treatment", "OUTCOME"), "both --outcome and --treatment"),
        ((*RDD, "--treatment", "runing"), "Did you mean 'running'"),
        ((*RDD, "--bandwidth", "nan"), "bandwidth"),
        ((*RDD, "--register", "a"), "--for PRODUCT"),
        ((*RDD, "--html", "scores.csv"), "an .html file"),
    ],
)
def test_a_wrong_option_is_named(idle_bank, scores, words, message):
    with pytest.raises(InvalidInputError, match=message):
        estimate(idle_bank, "rdd", scores, *words)


def test_a_mistyped_number_does_not_turn_a_control_into_categories(idle_bank, tmp_path):
    data = worlds.encouraged(np.random.default_rng(0), 300)[0]
    data["income"] = np.r_[["12o0"], data["controls"]["income"][1:].astype(str)]
    words = [
        word for name in ("outcome", "treatment", "instrument") for word in (f"--{name}", name)
    ]
    with pytest.raises(InvalidInputError, match="row 2, column 'income'"):
        estimate(idle_bank, "iv", saved(tmp_path / "a.csv", data), *words, "--controls", "income")


def test_a_registered_file_is_checked_again_as_it_changes(bank, scores):
    def standing():
        recheck(bank.database, bank.clock, NAME)
        with bank.database.read() as connection:
            return {e.name: e for e in list_entries(connection, live_release(connection, NAME))}

    estimate(
        bank,
        "rdd",
        scores,
        *RDD,
        "--register",
        "floor",
        "--for",
        NAME,
        "--assumption",
        "No coaching",
    )
    assert (standing()["floor"].status, standing()["floor"].assumption) == ("passed", "No coaching")
    nudged = (pl.col("running") - 655).abs() < 5
    pl.read_csv(scores).with_columns(
        pl.col("running") + 10 * (nudged & (pl.int_range(5_000) % 4 > 0))
    ).write_csv(scores)
    assert standing()["floor"].status == "failed"
    series = (
        'counterlend_identification_failing{check="density",estimate="floor",product="auto-loan"}'
    )
    assert f"{series} 1.0" in bank.client.get("/metrics").text
    assert series not in bank.client.get("/metrics", headers={"Authorization": ""}).text
    scores.unlink()
    assert "no longer be read" in standing()["floor"].check_reading
    invoke(bank, "estimate", "retire", NAME, "floor")
    assert "floor" not in standing()


def test_a_cluster_agrees_with_one_machine(idle_bank, tmp_path):
    rng = np.random.default_rng(0)
    data = worlds.confounded(rng, 3_000)[0]
    data["outcome"][::50] = np.nan
    kind = np.repeat(["a", "b", "c"], 1_000)
    table = pl.DataFrame(
        data["controls"] | {"y": data["outcome"], "t": data["treatment"], "kind": kind}
    )
    table.write_parquet(tmp_path / "whole.parquet")
    for (level,), part in table.partition_by("kind", as_dict=True, include_key=False).items():
        (folder := tmp_path / "parts" / f"kind={level}").mkdir(parents=True)
        part.write_parquet(folder / "0.parquet")
    loans = pl.DataFrame(Lender().applicants(300, rng).as_features())
    loans.write_parquet(tmp_path / "loans.parquet")
    write_parts(loans, tmp_path / "loans", 3)

    words = *DML, "--by", "kind", "--learner", "none"
    # The benchmark gives each worker a process, which takes seconds to start.
    with local_cluster(processes=False) as cluster:
        there = "--scheduler", cluster.scheduler_address
        spread = estimate(idle_bank, "dml", tmp_path / "parts", *words, *there)
        invoke(idle_bank, "score", NAME, tmp_path / "loans", "--out", tmp_path / "scored", *there)
        with pytest.raises(InvalidInputError, match="no column 'absent'"):
            estimate(idle_bank, "dml", tmp_path / "parts", *words, "--cluster", "absent", *there)
    for source in "whole.parquet", "parts":
        alone = estimate(idle_bank, "dml", tmp_path / source, *words)
        # Folds and learners are the same, so only the order of some sums may differ.
        assert spread["estimate"] == pytest.approx(alone["estimate"], abs=1e-4 * alone["std_error"])
        assert len(alone["diagnostics"]["segments"][0]["segments"]) == 3
    invoke(idle_bank, "score", NAME, tmp_path / "loans.parquet", "--out", tmp_path / "one.parquet")
    assert (
        pl.read_parquet(tmp_path / "scored")
        .drop("row")
        .equals(pl.read_parquet(tmp_path / "one.parquet").drop("row"))
    )


def test_months_that_are_one_number_are_refused(idle_bank, tmp_path):
    data = worlds.rollout(np.random.default_rng(0), [4, 99] * 4, periods=12, loans=5)[0]
    data["time"] = np.char.add("2024.", (data["time"] + 1).astype(str))
    words = [word for name in data for word in (f"--{name}", name)]
    with pytest.raises(InvalidInputError, match="one number"):
        estimate(idle_bank, "did", saved(tmp_path / "a.csv", data), *words)


@pytest.mark.parametrize("source", ["whole.parquet", "parts"])
def test_a_confounder_with_too_many_levels_to_learn_is_refused(idle_bank, tmp_path, source):
    rng, dealer = np.random.default_rng(0), np.arange(2_000) % 400
    x0, x1, own, luck = rng.normal(size=(4, 2_000))
    push = rng.normal(size=400)[dealer]
    # There is no effect, and with the dealers pooled the estimate would be 0.5.
    columns = {"y": push + luck, "t": push + own, "x0": x0, "x1": x1}
    table = pl.DataFrame(columns | {"kind": np.char.add("dealer ", dealer.astype(str))})
    table.write_parquet(tmp_path / "whole.parquet")
    write_parts(table, tmp_path / "parts", 2)
    with pytest.raises(NotIdentifiedError, match=r"kind is not held fixed.*levels differ in t"):
        estimate(idle_bank, "dml", tmp_path / source, *DML)
