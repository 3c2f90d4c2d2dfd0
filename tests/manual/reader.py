"""Someone who types in what a page says."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

from typer.testing import CliRunner

from counterlend.cli.main import app
from tests.manual.pages import ROOT, commands
from tests.manual.samples import make_quick
from tests.support.processes import PROGRAMS, environment

# What is not typed in here, and what runs it instead. `test_names.py` checks its options anyway.
ELSEWHERE = {
    r"^(make|pip|python3\S* -m venv) ": "installing and testing: .ci/run",
    r"^counterlend (serve|demo)\b": "the server that the pages share, and tests/console",
    r"^(docker|deploy/make-env.sh) ": "tests/operations/test_compose.py",
    r"^(pg_dump|pg_restore|umask) ": "tests/operations/test_backups.py",
    r"move-to-postgresql|^export COUNTERLEND_DATABASE_URL=": "tests/operations/test_moving.py",
    r"--scheduler ": "tests/evaluation/test_commands.py",
    r"--template auto-loan": "tests/tapes/test_absee.py",
    r"-m benchmarks\.|give_me_some_credit|taiwan": "the benchmarks",
    r"\| dot ": "tests/causal/test_graph_command.py",
}
_TYPED = re.compile(
    r"(export )?(\w+=\$\(|\w+=\S+ )?(counterlend |curl (-\w+ )*\W?localhost:8000|python examples/)"
)
_NEEDS_A_SHELL = re.compile(r"^(?!counterlend )|\$| [|<>&;]+ (?![^\"']*[\"'])")
_CURL = """curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }"""


class Reader:
    """Has one terminal, in which variables last from one command to the next."""

    def __init__(self, settings, server, variables):
        self._address = f"127.0.0.1:{server.port}"
        self._variables = environment(settings) | variables
        self._variables["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"

    def follow(self, block, folder):
        """Return what the last command printed."""
        printed = ""
        for command in commands(block):
            if not any(re.search(pattern, command) for pattern in ELSEWHERE):
                assert _TYPED.match(command), f"Teach the reader this, or list it: {command}"
                with contextlib.chdir(folder):
                    printed = self._type(self._filled_in(command))
        return printed

    def run_python(self, block, names):
        with (
            mock.patch.dict(os.environ, self._variables),
            mock.patch.object(sys, "path", [*sys.path, str(ROOT / "examples")]),
        ):
            exec(block.replace("localhost:8000", self._address), dict(names))

    def _filled_in(self, command):
        command = re.sub(r" \[[-A-Z][^\]]*\]…?", "", command)
        command = re.sub(r"\bNAME\b", "auto-loan", command).replace("=/srv/", "=")
        assert not re.search(r"…|[ =][/~]\w", command), f"This cannot be typed in: {command}"
        command = command.replace(" examples/", f" {shlex.quote(str(ROOT))}/examples/")
        return command.replace("localhost:8000", self._address)

    def _type(self, command):
        if _NEEDS_A_SHELL.search(command):
            return self._in_a_shell(command)
        # In this process, which saves importing the libraries again for each.
        words = shlex.split(command, comments=True)[1:]
        if drafted := words[0] == "init" and Path(f"{words[words.index('--name') + 1]}.toml"):
            drafted.unlink(missing_ok=True)
        result = CliRunner().invoke(app, words, env=self._variables)
        assert result.exit_code == 0, f"{command}\n{result.output}\n{result.exception!r}"
        if drafted:
            make_quick(drafted)
        return result.stdout

    def _in_a_shell(self, command):
        keep = "python -IS -c 'import json, os; print(json.dumps(dict(os.environ)))' > .variables"
        script = "\n".join(["set -ae -o pipefail", _CURL, command, keep])
        result = subprocess.run(
            ["bash", "-c", script], env=self._variables, capture_output=True, text=True
        )
        assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
        self._variables = json.loads(Path(".variables").read_text())
        return result.stdout
