import json
import re
import shutil
import subprocess
import textwrap

import psutil
import pytest

from counterlend.clock import system_clock
from counterlend.demo import lender
from counterlend.demo.home import build_once, demo_settings
from counterlend.errors import ConflictError
from counterlend.settings import Settings
from tests.support.processes import PROGRAMS, Daemon, environment, free_port


def test_every_printed_call_works_and_the_real_service_is_untouched(tmp_path):
    if shutil.which("curl") is None:
        pytest.skip("curl is not installed.")
    real_files = [f"sqlite:///{tmp_path}/{name}.db" for name in ("real", "registry")]
    real = Settings(tmp_path / "my home", *real_files)
    demo, port = demo_settings(real), free_port()
    # A shorter history than the command would write. The command finds it, and builds nothing.
    build_once(demo, lambda: lender.build(demo, system_clock(), str, per_month=20))
    command, log = [PROGRAMS / "counterlend", "demo", "--port", port], tmp_path / "demo.log"
    env = environment(real) | {"no_proxy": "127.0.0.1"}
    with Daemon(command, port=port, ready_path="/ready", log=log, env=env) as server:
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
    assert json.loads("{" + report)["applications"] == 24 * 20 + 1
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
