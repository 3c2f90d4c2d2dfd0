"""The commands and settings of docker-compose.yml, run as plain processes on loopback."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import yaml
from dotenv import dotenv_values

from tests.support.processes import PROGRAMS, Daemon, free_port
from tests.support.programs import need_program

ROOT = Path(__file__).parents[2]
_PORTS = {"counterlend": 8000, "mlflow": 5000, "prometheus": 9090}
_FILE = (ROOT / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(_FILE)["services"]
POSTGRES_SETTINGS = SERVICES["postgres"]["command"][1:]


class Compose:
    """Only host names, ports and container paths are changed, to ones on this machine."""

    def __init__(self, folder, postgres):
        self.folder, self._postgres = folder, postgres
        self.ports = {name: free_port() for name in _PORTS}
        shutil.copytree(ROOT / "deploy", folder / "deploy")
        for name in ("files", "metrics-key"):
            (folder / name).mkdir()
        need_program("openssl", "openssl")
        script = [folder / "deploy/make-env.sh", folder / "files"]
        subprocess.run(script, check=True, stdout=subprocess.DEVNULL)
        self.variables = dotenv_values(folder / ".env")
        text = re.sub(
            r"\$\{(\w+):([-?])([^}]*)\}",
            lambda m: self.variables[m[1]] if m[2] == "?" else m[3],
            _FILE,
        )
        self.services = yaml.safe_load(text)["services"]

    def local(self, text):
        """One pass, so that nothing is replaced twice."""
        swaps = {
            "postgres:5432": f"127.0.0.1:{self._postgres.port}",
            "0.0.0.0": "127.0.0.1",
            "/var/lib/": f"{self.folder}/",
            "/files/": f"{self.folder}/files/",
            "/etc/prometheus": f"{self.folder}/deploy/prometheus",
            "=/prometheus": f"={self.folder}/prometheus",
        }
        for name, port in _PORTS.items():
            swaps[f"{name}:{port}"] = f"127.0.0.1:{self.ports[name]}"
        # A password may hold the same digits, but not as a word.
        ports = {str(port): str(self.ports[name]) for name, port in _PORTS.items()}
        pattern = "|".join([*map(re.escape, swaps), *(rf"\b{port}\b" for port in ports)])
        return re.sub(pattern, lambda m: (swaps | ports)[m[0]], text)

    def environment(self, name):
        own = {key: self.local(text) for key, text in self.services[name]["environment"].items()}
        path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
        return os.environ | {"PATH": path, "COUNTERLEND_HOME": f"{self.folder}/home"} | own

    def command(self, name, *program):
        return [*program, *map(self.local, self.services[name]["command"])]

    def create_databases(self):
        script = self.folder / "deploy/postgres/create-databases.sql"
        psql = [
            need_program("psql", "postgresql"),
            "-X",
            "-f",
            script,
            self._postgres.url("postgres"),
        ]
        subprocess.run(psql, env=self.environment("postgres"), check=True, capture_output=True)

    def make_metrics_key(self):
        command = self.command("metrics-key", *self.services["metrics-key"]["entrypoint"])
        subprocess.run(command, env=self.environment("metrics-key"), check=True)
        return (self.folder / "metrics-key/key").read_text().strip()

    def counterlend(self):
        return self._daemon("counterlend", "/ready", self.environment("counterlend"))

    def mlflow(self):
        route = "/api/2.0/mlflow/registered-models/search"
        return self._daemon("mlflow", route, self.environment("mlflow"))

    def prometheus(self):
        """With every interval cut to a second."""
        need_program("prometheus", "prometheus")
        for file in (self.folder / "deploy/prometheus").iterdir():
            file.write_text(re.sub(r"interval: \w+", "interval: 1s", self.local(file.read_text())))
        return self._daemon("prometheus", "/-/ready", None)

    def _daemon(self, name, ready_path, env):
        return Daemon(
            self.command(name, name),
            port=self.ports[name],
            ready_path=ready_path,
            log=self.folder / f"{name}.log",
            env=env,
            cwd=self.folder,
        )
