import pytest

from tests.support.demo import build_demo
from tests.support.site import Site


@pytest.fixture
def site(bank):
    with Site(bank) as site:
        yield site


@pytest.fixture
def sqlite_site(sqlite_bank):
    with Site(sqlite_bank) as site:
        yield site


@pytest.fixture(scope="session")
def demo_home(tmp_path_factory, worker_id):
    """Built once for all the test processes."""
    folder = tmp_path_factory.getbasetemp()
    return build_demo((folder if worker_id == "master" else folder.parent) / "shared demo")
