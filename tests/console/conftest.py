import pytest

from tests.support.site import Site


@pytest.fixture
def site(bank):
    with Site(bank) as site:
        yield site


@pytest.fixture
def sqlite_site(sqlite_bank):
    with Site(sqlite_bank) as site:
        yield site
