import numpy as np
import orjson
import polars as pl
import pytest
from typer.testing import CliRunner

from counterlend.cli.main import app
from counterlend.releases.product_file import read_product_file
from counterlend_models.simulator.lender import PRODUCT_FILE, Lender


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holdout")
    people = Lender().applicants(5_000, np.random.default_rng(0))
    columns = {name: column.tolist() for name, column in people.columns.items()}
    tape = pl.DataFrame(columns | {"defaulted": people.defaults.astype(int)}).fill_nan(None)
    tape.write_csv(folder / "tape.csv")
    tape.drop("defaulted").write_csv(folder / "recent.csv")
    model = "[model]\ntrees = 15\ndepth = 2\nlearning_rate = 0.3\n"
    (folder / "auto.toml").write_text(PRODUCT_FILE + model)
    return folder / "auto.toml", folder / "tape.csv"


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def test_a_backtest_recovers_what_the_approved_only_model_misses(files):
    arguments = "backtest", *files, "--decline-share", 0.35, "--epsilon", 0.1, "--repeats", 300
    result = orjson.loads(run(*arguments, "--json").stdout)
    truth = result["true_default_rate"]
    # The miss depends on XGBoost's random draws. Chance in the tape's outcomes must not explain it.
    std_error = np.sqrt(truth * (1 - truth) / result["reachable"])
    assert result["approved_only_estimate"] < truth - 4 * std_error
    # Three Monte Carlo standard errors at 300 draws, for both.
    assert result["holdout"]["mean_estimate"] == pytest.approx(truth, abs=0.006)
    assert result["holdout"]["coverage"] == pytest.approx(0.95, abs=0.038)
    assert f"{truth:.1%}" in run(*arguments).stdout


@pytest.mark.parametrize("recent", [False, True])
def test_the_plan_pastes_into_the_product_file(files, tmp_path, recent):
    options = ["--applications", files[1].with_name("recent.csv")] if recent else []
    arguments = "holdout", "plan", *files, "--monthly-applications", 3_000, "--budget", 5e5
    printed = run(*arguments, *options).stdout
    path = tmp_path / "planned.toml"
    path.write_text(PRODUCT_FILE.split("[holdout]")[0] + printed[printed.rindex("[holdout]\n") :])
    holdout = read_product_file(path).holdout
    assert holdout.is_on
    assert holdout.monthly_budget == 5e5
    assert holdout.bands[0].from_pd == 0.12
    assert holdout.bands[0].epsilon > 5 * holdout.bands[-1].epsilon
    as_json = orjson.loads(run(*arguments, *options, "--json").stdout)
    assert as_json["holdout"] == holdout.model_dump(exclude_none=True)


@pytest.mark.parametrize("epsilon", ["0", "5", "nan"])
def test_an_epsilon_that_is_no_share_is_refused(files, epsilon):
    result = run("backtest", *files, "--epsilon", epsilon)
    assert result.exit_code == 2
    assert "0.05 for 5%" in result.stderr


def test_only_the_simulated_lender_with_a_holdout_can_measure_its_declines():
    printed = run(
        "simulate", "--years", 3, "--monthly-applications", 600, "--soft-effect", 1, "--json"
    ).stdout
    (world,) = orjson.loads(printed)["worlds"]
    assert [year["retrained"] for year in world["with_holdout"]] == [False, False, True]
    for ours, theirs in zip(world["with_holdout"], world["without_holdout"], strict=True):
        assert theirs["declined_measured"]["estimate"] is None
        assert theirs["holdout_cost"] == 0 < ours["holdout_cost"]
        low, high = ours["declined_measured"]["interval"]
        # Three standard errors, as this is checked three times.
        assert abs(ours["declined_measured"]["estimate"] - ours["declined_true"]) < 0.77 * (
            high - low
        )
