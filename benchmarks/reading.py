"""Time and peak memory of reading large tapes: `python -m benchmarks.reading [csv] [xml]`.

Each file is read in a process of its own. The exit status is 1 if one needs 1 GB or more.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWS = 1_000_000
NUMBERS, CATEGORIES = 19, 3
XML_BYTES, FILINGS = 500_000_000, 4
LIMIT_MB = 1_000


def write_csv(folder: Path) -> None:
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    levels = pl.Series([f"level {number}" for number in range(12)])
    pl.DataFrame(
        {"id": np.arange(ROWS)}
        | {f"x{i}": rng.lognormal(7, 1, ROWS).round(2) for i in range(NUMBERS)}
        | {f"c{i}": levels.gather(rng.integers(0, 12, ROWS)) for i in range(CATEGORIES)}
    ).write_csv(folder / "tape.csv")


def read_csv(folder: Path) -> int:
    from counterlend.tapes.loans import read_applicants
    from counterlend_models.product import Product

    product = Product.model_validate(
        {
            "name": "benchmark",
            "outcome": {"column": "bad", "default": ["1"], "repaid": ["0"]},
            "features": {f"x{i}": {"type": "number"} for i in range(NUMBERS)}
            | {f"c{i}": {"type": "category"} for i in range(CATEGORIES)},
            "policy": {"approve_below": 0.1, "decline_from": 0.2},
            "holdout": {"epsilon": 0},
        }
    )
    return len(read_applicants(folder / "tape.csv", product))


def write_xml(folder: Path) -> None:
    """Monthly filings of one pool, with records of a real one's size: 65 fields, about 4 kB."""
    for month in range(1, FILINGS + 1):
        with (folder / f"{month}.xml").open("w") as file:
            size, asset = file.write("<assetData>"), 0
            while size < XML_BYTES / FILINGS:
                asset += 1
                fields = {
                    "assetNumber": f"{asset:09d}",
                    "reportingPeriodEndingDate": f"{month:02d}-28-2024",
                    "originationDate": "11/2023",
                    "originalLoanAmount": 9_000 + asset / 7,
                    "originalInterestRatePercentage": asset % 200 / 1_000,
                    "vehicleModelYear": 2015 + asset % 9,
                    "currentDelinquencyStatus": asset * month % 70,
                } | {f"servicingAmount{i}": f"{asset * month / (i + 3):.8f}" for i in range(58)}
                body = "".join(f"    <{key}>{value}</{key}>\n" for key, value in fields.items())
                size += file.write(f"  <assets>\n{body}  </assets>\n")
            file.write("</assetData>")


def read_xml(folder: Path) -> int:
    from counterlend.tapes.reader import read_tape

    return len(read_tape(folder))


def measure(kind: str, folder: Path) -> int:
    import resource

    start = time.perf_counter()
    rows = {"csv": read_csv, "xml": read_xml}[kind](folder)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1_024
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    size_mb = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    print(f"{kind}: {size_mb:.0f} MB, {rows:,} loans, {seconds:.1f} s, peak {peak_mb:.0f} MB")
    return int(peak_mb >= LIMIT_MB)


def main(arguments: list[str]) -> int:
    match arguments:
        case ["write", kind, folder]:
            {"csv": write_csv, "xml": write_xml}[kind](Path(folder))
            return 0
        case ["read", kind, folder]:
            return measure(kind, Path(folder))
    status = 0
    for kind in arguments or ["csv", "xml"]:
        with tempfile.TemporaryDirectory() as folder:
            for step in ("write", "read"):
                status |= subprocess.call([sys.executable, __file__, step, kind, folder])
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
