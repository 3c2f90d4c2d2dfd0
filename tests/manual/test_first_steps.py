"""The README's steps on a real tape, from `init` to a counterfactual."""

from starlette.testclient import TestClient

from counterlend.api.app import create_app
from counterlend.clock import system_clock
from counterlend.settings import Settings
from tests.support.processes import run, run_json

APPLICANT = {
    **{"LOAN": 12000, "VALUE": 90000, "MORTDUE": 60000, "JOB": "Office", "REASON": "DebtCon"},
    **{"YOJ": 7, "DEROG": 0, "DELINQ": 0, "CLAGE": 170, "NINQ": 1, "CLNO": 20},
}


def test_home_equity_loans_from_tape_to_answer(tmp_path, real_data):
    settings, tape = Settings(tmp_path / "home"), real_data / "credit/hmeq.csv"
    options = "--outcome", "BAD", "--amount", "LOAN", "--treatment", "DEBTINC", "--epsilon", 0.05
    run(settings, "init", tape, "--name", "home-equity", *options)
    trained = run_json(settings, "train", "home-equity.toml", tape, "--promote")
    key = run(settings, "keys", "create", "--role", "admin").stdout.removesuffix("\n")
    assert (trained["version"], trained["rows"]) == (1, 5_960)
    assert trained["metrics"]["auc"] > 0.95
    assert {path.name for path in tmp_path.iterdir()} == {"home", "home-equity.toml"}

    headers = {"Authorization": f"Bearer {key}"}
    with TestClient(create_app(settings, system_clock), headers=headers) as client:

        def ask(ratio, **change):
            question = {"features": APPLICANT | {"DEBTINC": ratio}, "product": "home-equity"}
            question["intervention"] = {"DEBTINC": change}
            return client.post("/v1/log_counterfactual", json=question)

        request = {"product": "home-equity", "application_id": "A", "applicant_id": "C"}
        features = APPLICANT | {"DEBTINC": 47}
        decided = client.post("/v1/decisions", json=request | {"features": features}).json()
        assert (decided["decision"], decided["reasons"][0]["code"]) == ("decline", "DEBTINC")
        # Debt-to-income does little below 42, and nearly every loan above 45 defaults.
        assert abs(ask(33, by=-7).json()["pd_change"]) < 0.02
        assert ask(47, by=-7).json()["pd_change"] < -0.3
        assert ask(None, by=-7).status_code == 422


def test_a_mistake_gets_one_plain_message(tmp_path):
    settings = Settings(tmp_path / "home")
    (tmp_path / "bad.toml").write_text('name = "x"\n[holdot]\nepsilon = 0.1\n')
    for arguments, cause in {
        ("policy", "apply", "bad.toml"): "Did you mean 'holdout'?",
        ("policy", "apply", "absent.toml"): "absent.toml",
        ("holdout", "pause", "nothing"): "No model is live for 'nothing'",
    }.items():
        result = run(settings, *arguments, check=False)
        assert (result.stdout, result.returncode != 0) == ("", True)
        assert cause in result.stderr
        assert "Traceback" not in result.stderr
