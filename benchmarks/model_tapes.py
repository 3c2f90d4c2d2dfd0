"""`init` then `train`, with no edits, on every public tape that has an outcome.

python -m benchmarks.model_tapes DATA_FOLDER [TAPE ...]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import model_accuracy

TAPES = model_accuracy.TAPES | {
    "lending-club": ("credit/lending_club.csv", "loan_status"),
    "boston": ("credit/boston_applications.csv", "reject"),
    "ally": ("absee/ally_2017.csv", "D"),
}


def counterlend(folder: str, *arguments: object) -> str:
    command = [Path(sys.executable).with_name("counterlend"), *map(str, arguments), "--json"]
    settings = {
        "COUNTERLEND_HOME": folder,
        "COUNTERLEND_DATABASE_URL": "",
        "MLFLOW_TRACKING_URI": "",
    }
    return subprocess.check_output(command, cwd=folder, env=os.environ | settings, text=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[2:] or TAPES:
            tape, outcome = Path(sys.argv[1], TAPES[name][0]).resolve(), TAPES[name][1]
            counterlend(folder, "init", tape, "--name", name, "--outcome", outcome)
            result = json.loads(counterlend(folder, "train", f"{name}.toml", tape))
            metrics = result["metrics"]
            others = [
                f"{c['name']} {c['auc']['value']:.3f}" for c in result["comparisons"] if c["auc"]
            ]
            print(
                f"{name}: {result['test_rows']:,} test rows, {result['split']}; "
                f"AUC {metrics['auc']:.3f}; mean PD {metrics['mean_pd']:.1%} against "
                f"{metrics['default_rate']:.1%}; {'; '.join(others)}",
                flush=True,
            )
