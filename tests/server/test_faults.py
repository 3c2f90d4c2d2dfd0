import sys

import pytest

from tests.support.faults import run_faults


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits a running process's files.")
@pytest.mark.parametrize("on_postgres", [True, False], ids=["postgresql", "sqlite"])
def test_no_fault_loses_doubles_or_alters_a_decision(request, tmp_path, bundle, on_postgres):
    if on_postgres:
        request.getfixturevalue("needs_postgres")
    figures = run_faults(tmp_path, bundle, on_postgres=on_postgres, count=3_000)
    assert figures["releases_served"] >= 3
    assert figures["failures"].keys() == {503, "no answer"}
    # The draws' secret is new in each run, so allow 4.5 standard errors: 7 runs in a million.
    assert abs(figures["draws"] - figures["expected_draws"]) < 4.5 * figures["standard_error"]
