"""What the demo prints: a key, and calls to try."""

import json
import shlex
import textwrap
import uuid
from datetime import date

from counterlend.settings import Settings

_PRODUCT = "auto-loan"
_APPLICANT = {
    "credit_score": 620,
    "income": 42000,
    "loan_amount": 20000,
    "vehicle_value": 20000,
    "vehicle_age": 5,
    "term_months": 60,
    "months_employed": 70,
    "employment": "salaried",
    "cosigner": False,
    "fraud_flag": False,
}


def tour(*, url: str, key: str, link: str, demo: Settings, real: Settings, today: date) -> str:
    def call(path: str, **body: object) -> str:
        command = f'curl -s {url}{path} -H "Authorization: Bearer $KEY"'
        if not body:
            return command
        data = shlex.quote(json.dumps({"product": _PRODUCT, **body}))
        return f"{command} \\\n  -H 'Content-Type: application/json' \\\n  -d {data}"

    # New on each run, so that the first call makes a decision and does not fetch an old one.
    number = uuid.uuid4().hex[:6]
    ids = {"application_id": f"try-{number}", "applicant_id": f"person-{number}"}
    shell = [f"export KEY={key}", f"export COUNTERLEND_HOME={shlex.quote(str(demo.home))}"]
    if real.database_url or real.tracking_uri:
        shell.append("unset COUNTERLEND_DATABASE_URL MLFLOW_TRACKING_URI")
    steps = {
        "In another terminal, take an admin key and point the commands at the demo": "\n".join(
            shell
        ),
        "Decide an application": call("/v1/decisions", **ids, features=_APPLICANT),
        "Ask what a smaller loan would do to its PD": call(
            "/v1/log_counterfactual",
            features=_APPLICANT,
            intervention={"loan_amount": {"by": -2000}},
        ),
        "Report what became of it": call(
            "/v1/outcomes",
            outcomes=[
                {
                    "application_id": ids["application_id"],
                    "event": "not_taken_up",
                    "occurred_on": today.isoformat(),
                }
            ],
        ),
        "List the referrals that wait for an underwriter": call("/v1/referrals"),
        "See what the declined applicants would have done, and where the cut-off should be": (
            f"counterlend report holdout {_PRODUCT}\ncounterlend report cutoff {_PRODUCT}\n"
            + call(f"/v1/products/{_PRODUCT}/reports/holdout")
        ),
        "Train another challenger on what the holdout found": f"counterlend retrain {_PRODUCT}",
    }
    return "\n\n".join(
        [
            f"A simulated auto lender is served at {url}, with API docs at {url}/docs",
            *(f"{title}:\n{textwrap.indent(lines, '  ')}" for title, lines in steps.items()),
            f"This link opens the console, and signs you in as an admin:\n{url}{link}",
            "Ctrl-C stops the demo.",
        ]
    )
