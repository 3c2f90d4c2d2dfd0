"""Every page's commands and Python, in order, against one demo home and one server."""

import functools
import json
import shutil
from datetime import UTC, datetime

import pytest
from starlette.testclient import TestClient

from counterlend.api.app import create_app
from counterlend.cli.workspace import Workspace
from counterlend.clock import ManualClock
from counterlend.keys.roles import Role
from counterlend.keys.store import create_key
from counterlend.settings import Settings
from tests.manual import samples
from tests.manual.pages import PAGES, all_blocks, blocks
from tests.manual.reader import Reader
from tests.support.bank import GOOD, application
from tests.support.processes import Server
from tests.support.programs import need_program


@pytest.fixture(scope="module")
def new_reader(tmp_path_factory, demo_home):
    need_program("curl", "curl")
    settings = Settings(shutil.copytree(demo_home, tmp_path_factory.mktemp("manual") / "home"))
    workspace = Workspace(settings)
    key = create_key(workspace.database, workspace.actor, Role.ADMIN)
    workspace.database.close()
    # The application that the pages speak of.
    request = application(GOOD, application_id="A-1001", applicant_id="C-77")
    service = create_app(settings, ManualClock(datetime(2026, 3, 10, tzinfo=UTC)))
    with TestClient(service, headers={"Authorization": f"Bearer {key}"}) as client:
        decided = client.post("/v1/decisions", json=request).json()
    variables = {"KEY": key, "DECISION_ID": decided["decision_id"]}
    with Server(settings, workers=1) as server:
        yield functools.partial(Reader, settings, server, variables)


@pytest.fixture(scope="module")
def files(tmp_path_factory, demo_home):
    """A folder for each meaning of `loans.csv`, and the arrays that the Python examples name."""
    folder = tmp_path_factory.mktemp("files")
    for name in "home-equity", "auto-loan", "study":
        (folder / name).mkdir()
    samples.home_equity(folder / "home-equity")
    samples.auto_loan(folder / "auto-loan", demo_home)
    return folder, samples.study(folder / "study")


def subject(block):
    if "home-equity" in block:
        return "home-equity"
    return "study" if "counterlend estimate" in block else "auto-loan"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")]
)
def test_a_reader_can_follow_the_page(page, new_reader, files, tmp_path):
    reader, (originals, arrays) = new_reader(), files
    folder, printed = shutil.copytree(originals, tmp_path / "files"), ""
    for language, block in all_blocks(page):
        if language == "python":
            reader.run_python(block, arrays)
        elif language == "json" and printed.startswith("{"):
            assert json.loads(printed) == json.loads(block), "The page shows another reply."
        printed = reader.follow(block, folder / subject(block)) if language == "sh" else ""
