"""Every query in deploy/, to be put to a real Prometheus."""

import contextlib
import json
import math
import re

import yaml

from tests.support.compose import ROOT
from tests.support.processes import wait_until

_GRAFANA_VARIABLES = {"$product": ".+", "$__rate_interval": "1m", "$__range": "6h"}


def rules(kind):
    """Those of kind "alert" or "record"."""
    files = (ROOT / "deploy/prometheus").glob("*.yml")
    groups = [
        group for file in files for group in yaml.safe_load(file.read_text()).get("groups", [])
    ]
    return [rule for group in groups for rule in group["rules"] if kind in rule]


def dashboard():
    return json.loads((ROOT / "deploy/grafana/dashboards/counterlend.json").read_text())


def every_query():
    """An alert goes without its limit, since it has no data until it fires."""
    queries = {rule["record"]: rule["expr"] for rule in rules("record")}
    for rule in rules("alert"):
        queries[rule["alert"]] = re.fullmatch(r"(.+) (?:>|==) [\d.]+", rule["expr"])[1]
    for panel in dashboard()["panels"]:
        for target in panel.get("targets", []):
            query = re.sub(r"\$\w+", lambda m: _GRAFANA_VARIABLES[m[0]], target["expr"])
            queries[f"{panel['title']} {target['refId']}"] = query
    return queries


def ask(client, query):
    response = client.get("/api/v1/query", params={"query": query})
    assert response.is_success, response.text
    return [float(series["value"][1]) for series in response.json()["data"]["result"]]


def expect(client, query, values):
    """Wait for them, as they come with a scrape, and a scrape may time out on a busy machine."""
    with contextlib.suppress(AssertionError):
        return wait_until(lambda: ask(client, query) == values, 60)
    raise AssertionError(f"{query} gave {ask(client, query)}, not {values}")


def without_data(client):
    answers = {name: ask(client, query) for name, query in every_query().items()}
    return [
        name for name, found in answers.items() if not (found and all(map(math.isfinite, found)))
    ]
