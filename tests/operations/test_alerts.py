"""The alert rules, through `promtool test rules`."""

import subprocess
from pathlib import Path

import yaml

from tests.support.compose import ROOT
from tests.support.monitoring import rules
from tests.support.programs import need_program

CASES = Path(__file__).with_name("alert_cases.yml")


def test_each_alert_fires_when_it_should_and_not_before():
    command = [need_program("promtool", "prometheus"), "test", "rules", CASES]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_is_tested_and_documented_and_says_what_to_do():
    cases = yaml.safe_load(CASES.read_text())["tests"]
    expected = str([check["exp_samples"] for case in cases for check in case["promql_expr_test"]])
    manual = (ROOT / "docs/operations.md").read_text()
    for rule in rules("alert"):
        assert f'"{rule["alert"]}"' in expected
        assert f"`{rule['alert']}`" in manual
        assert rule["annotations"].keys() == {"summary", "action"}
        assert rule["labels"]["severity"] in ("page", "ticket")
