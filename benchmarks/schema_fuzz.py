"""Schemathesis against the real server's own OpenAPI schema: `python -m benchmarks.schema_fuzz`.

Product names and ids are partly taken from real ones, so that requests get past the first check.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import orjson

from counterlend.clock import system_clock
from counterlend.settings import Settings
from tests.support.bank import NAME, Bank, simulated_applications, train_simulated
from tests.support.postgres import Postgres
from tests.support.processes import PROGRAMS, Server

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
# Each of these calls starts a process, which takes seconds.
_FEWER_JOBS = """
[generation]
max-examples = 40

[[operations]]
include-path-regex = "/reports/[^/]+$|/checks$"
phases.coverage.enabled = false
generation.max-examples = 8
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        settings = Settings(Path(folder, "home"), postgres.new_database())
        with Bank(settings, train_simulated(), system_clock) as bank, Server(settings, 1) as server:
            answers = bank.decide_all(simulated_applications(50))
            declined = next(one for one in answers if one["decision"] == "decline")
            parameters = {"path.name": NAME, "path.decision_id": declined["decision_id"]}
            Path(folder, "schemathesis.toml").write_text(
                "[parameters]\n"
                + "".join(f'"{k}" = "{v}"\n' for k, v in parameters.items())
                + _FEWER_JOBS
            )
            spec = bank.client.get("/openapi.json").json()
            with_live_product(spec, bank.client.get(f"/v1/products/{NAME}").json()["features"])
            Path(folder, "openapi.json").write_bytes(orjson.dumps(spec))
            options = {
                "--url": server.url,
                "--header": f"Authorization: Bearer {bank.keys['admin']}",
                "--checks": ",".join(CHECKS),
                "--phases": "coverage,fuzzing",
                "--request-timeout": "60",
                "--seed": "0",
                "--suppress-health-check": "all",
            }
            words = [word for pair in options.items() for word in pair]
            command = [str(PROGRAMS / "schemathesis"), "run", "openapi.json", *words, *sys.argv[1:]]
            code = subprocess.run(command, cwd=folder, check=False).returncode
            print(*(line for line in server.log.open() if '"error":' in line))
    sys.exit(code)


def with_live_product(spec: dict[str, Any], features: dict[str, Any]) -> None:
    """Narrow the request bodies to the live product. Replies keep their published schemas."""
    for name, schema in spec["components"]["schemas"].items():
        properties = schema.get("properties", {})
        if schema.get("additionalProperties") is False and "product" in properties:
            properties["product"] = {"type": "string", "enum": [NAME]}
        if name in ("Application", "Question"):
            properties["features"] = features


if __name__ == "__main__":
    main()
