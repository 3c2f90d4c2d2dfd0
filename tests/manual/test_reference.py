"""The reference tables say what the code does."""

import csv
import re

from pydantic import TypeAdapter

from counterlend.api import decisions, gateway, outcomes, routing
from counterlend.console import sessions
from counterlend.counterfactuals import asking, scenario
from counterlend.database import batching
from counterlend.decisions import reading, reviews
from counterlend.decisions.application import MAX_REVISION, Application
from counterlend.evaluation import entries, questions
from counterlend.jobs import claims, queue
from counterlend.releases import product_file
from counterlend.server import job_runner
from counterlend.tapes import absee_xml, cells, delimited, files, typed_formats
from counterlend.training.importing import boosters, score_tables
from counterlend_models import expression_syntax, features, forest, product
from counterlend_models.causal import settings as causal
from counterlend_models.evaluation import panel
from counterlend_models.risk.settings import ModelSettings
from tests.manual.pages import PAGES, blocks, prose, spans

UNITS = {"MB": 10**6, "GB": 10**9, "minutes": 60, "hour": 3_600}
UNITS |= {"million": 10**6, "billion": 10**9, "trillion": 10**12}


def most(kind, field=None):
    """The one upper bound in the schema of a type, or of its field."""
    schema = TypeAdapter(kind).json_schema()
    schema = schema["properties"][field] if field else schema
    names = "maxLength", "maxItems", "maxProperties", "maximum"
    [bound] = [one[name] for one in schema.get("anyOf", [schema]) for name in names if name in one]
    return bound


def in_the_code():
    return {
        "A body": [routing.MAX_BODY, routing.MAX_BULK_BODY],
        "Time for a body to arrive": [gateway.BODY_SECONDS],
        "Applications in a batch": [decisions.MAX_BATCH, decisions.MAX_BATCH_REVISIONS],
        "Loan events in a request": [outcomes.MAX_OUTCOMES],
        "Applicants in a stress test's request": [scenario.MAX_APPLICANTS],
        "Changes in one intervention": [asking.MAX_CHANGES],
        "Groups of one application": [most(Application, "groups")],
        "Revisions of an application or a loan event": [MAX_REVISION],
        "Reviews of a decision": [
            reviews.MAX_REVIEWS,
            most(reviews.ReviewRequest, "reasons"),
            most(reviews.ReviewReason, "text"),
            most(reviews.ReviewRequest, "note"),
        ],
        "An id, a name, a category or a group's value": [features.MAX_TEXT],
        "A feature's number": [],
        "An amount": [0, product.MAX_MONEY],
        "Rows in a page": [reading.MAX_PAGE],
        "Each worker's queue": [
            batching.MAX_WAITING,
            batching.DEADLINE_SECONDS - batching._REFUSE_WHEN_LEFT,
        ],
        "Unfinished jobs, such as reports": [queue.MAX_UNFINISHED],
        "One job": [job_runner.MAX_JOB_SECONDS, claims.MAX_ATTEMPTS],
        "A job's result": [claims.KEPT_FOR.total_seconds(), claims.MAX_FINISHED],
        "Console sessions of one key": [sessions.MAX_PER_KEY],
        "A table, unpacked": [files.MAX_BYTES, cells.MAX_COLUMNS, cells.MAX_CELLS],
        "A line; a cell of a file with quotes": [delimited.MAX_LINE, csv.field_size_limit()],
        "An Excel sheet": [typed_formats.MAX_SHEET_CELLS],
        "Files in a zip or folder": [files.MAX_FILES],
        "An XML filing": [absee_xml.MAX_FILING_BYTES, absee_xml.MAX_RECORD_BYTES],
        "An imported XGBoost model": [boosters.MAX_BYTES, forest.MAX_DEPTH],
        "Bands in a score table": [score_tables.MAX_BANDS],
        "The file": [product_file.MAX_BYTES],
        "A product's name": [most(product.ProductName)],
        "Features": [product.MAX_FEATURES, most(features.Feature, "sentinels")],
        "Rules": [most(product.Policy, "rules")],
        "A reason": [most(features.Sentence)],
        "An expression": [expression_syntax.MAX_LENGTH, expression_syntax.MAX_DEPTH],
        "Holdout bands": [most(product.Holdout, "bands")],
        "Trees in training": [most(ModelSettings, "trees"), most(ModelSettings, "depth")],
        "Treatments": [causal.MAX_TREATMENTS],
        "Lines in the causal graph": [causal.MAX_EDGES],
        "The counterfactual grid": [causal.MAX_GRID_SIDE] * 2,
        "Controls": [most(questions.ColumnList)],
        "A panel for difference-in-differences": [panel.MAX_PERIODS, panel.MAX_CELLS],
        "Registered estimates of your own": [entries.MAX_REGISTERED],
    }


def figures(text):
    found = re.findall(r"(\d[\d,.]*\d|\d) ?(\w*)", text)
    return [float(number.replace(",", "")) * UNITS.get(unit, 1) for number, unit in found]


def test_each_limit_is_the_codes():
    tables = prose("limits").partition("## What it does not do")[0]
    rows = re.findall(r"^\| (?!What |---)(.*) \| (.*) \|$", tables, re.MULTILINE)
    assert {what: figures(limit) for what, limit in rows} == in_the_code()


def test_no_other_page_has_a_table_of_limits():
    assert [page for page in PAGES if "| What | Limit |" in prose(page)] == ["limits"]


def test_every_key_of_the_product_file_is_on_some_page():
    schema = product.Product.model_json_schema()
    keys = {key for one in (schema, *schema["$defs"].values()) for key in one.get("properties", ())}
    code = [text for page in PAGES for text in (*spans(page), *blocks(page, "toml"))]
    assert keys - set(re.findall(r"\w+", " ".join(code))) == set()


def test_the_example_product_file_is_valid_with_the_other_pages_tables():
    (whole,) = blocks("product-file", "toml")
    pages = "holdout", "releases", "audit"
    tables = "".join(blocks(page, "toml")[0] for page in pages)
    example = product_file.parse_product(whole[: whole.index("[holdout]")] + tables, "The example")
    assert example.holdout.bands
    assert example.release.confirm_alias
    assert product_file.parse_product(whole, "The example").counterfactual.treatments
