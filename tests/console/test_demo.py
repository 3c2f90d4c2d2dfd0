import json
import re
import shutil
import subprocess
import textwrap

import psutil
import pytest

from counterlend.demo.home import build_once, demo_settings
from counterlend.errors import ConflictError
from counterlend.settings import Settings
from tests.support.demo import PER_MONTH, demo_server
from tests.support.processes import PROGRAMS, environment


def test_every_printed_call_works_and_the_real_service_is_untouched(tmp_path, demo_home):
    if shutil.which("curl") is None:
        pytest.skip("curl is not installed.")
    real_files = [f"sqlite:///{tmp_path}/{name}.db" for name in ("real", "registry")]
    real = Settings(tmp_path / "my home", *real_files)
    env = environment(real) | {"no_proxy": "127.0.0.1"}
    with demo_server(real, demo_home) as server:
        log = server.log
        blocks = re.findall(r"(?:^  .*\n)+", log.read_text(), re.MULTILINE)
        setup, *calls, retrain = map(textwrap.dedent, blocks)
        replies = [
            subprocess.run(
                ["bash", "-e", "-c", setup + call],
                env=env | {"PATH": f"{PROGRAMS}:{env['PATH']}"},
                capture_output=True,
                text=True,
                check=True,
            ).stdout
            for call in calls
        ]
        mapped = [
            {part.path for part in child.memory_maps()}
            for child in psutil.Process(server.process.pid).children()
            if f"server process [{child.pid}]" in log.read_text()
        ]
    decision, what_if, receipt, queue = map(json.loads, replies[:-1])
    assert decision["holdout"]["policy_decision"] != "approve"
    assert what_if["pd_change"] < 0
    assert receipt["stored"] == 1
    assert {one["decision"] for one in queue["decisions"]} <= {"refer"}
    text, _, report = replies[-1].partition("{")
    assert "Calibration" in text
    assert "The logged policy approves" in text
    assert json.loads("{" + report)["applications"] == 24 * PER_MONTH + 1
    assert retrain == "counterlend retrain auto-loan\n"
    # The report came from a job's process, so the worker has not loaded what it needs.
    [worker] = mapped
    assert not [path for path in worker if re.search("polars|scipy/optimize", path)]
    assert not list(tmp_path.glob("*.db*"))
    assert {path.name for path in real.home.iterdir()} == {"demo", "demo.lock"}


def test_only_the_demos_own_unfinished_folder_is_ever_emptied(tmp_path):
    demo, built = demo_settings(Settings(tmp_path)), []
    theirs = demo.in_home("counterlend.db")
    theirs.touch()
    with pytest.raises(ConflictError):
        build_once(demo, lambda: built.append("over their files"))
    theirs.unlink()

    def interrupted():
        theirs.touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_once(demo, interrupted)
    for _ in range(2):
        build_once(demo, lambda: built.append(theirs.exists()))
    assert built == [False]
    assert demo_settings(demo) == demo
