import os
from pathlib import Path

import hypothesis
import pytest
from filelock import FileLock

from counterlend.settings import Settings
from counterlend_models.bundle import Bundle
from counterlend_models.product import Product
from tests.support.bank import Bank, train_simulated, with_product
from tests.support.postgres import Postgres, find_programs
from tests.support.programs import need_program

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    # The suite runs one process on each core, and must not touch the developer's own service.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    for name in ("COUNTERLEND_HOME", "COUNTERLEND_DATABASE_URL", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def real_data():
    """Public loan tapes, kept beside the repository because their owners' terms vary."""
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip(f"The public loan tapes are not in {folder}.")
    return folder


@pytest.fixture(scope="session")
def needs_postgres():
    if find_programs() is None:
        need_program("initdb", "postgresql")


@pytest.fixture(scope="session")
def postgres(needs_postgres):
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    """An empty database of each kind."""
    on_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    return Settings(tmp_path / "home", url)


@pytest.fixture(scope="session")
def bundle(tmp_path_factory, worker_id):
    """The simulated lender's model, trained once for all the test processes."""
    folder = tmp_path_factory.getbasetemp()
    path = (folder if worker_id == "master" else folder.parent) / "bundle.json"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            path.write_bytes(train_simulated().to_bytes())
    return Bundle.from_bytes(path.read_bytes())


@pytest.fixture
def bank(settings, bundle):
    with Bank(settings, bundle) as bank:
        yield bank


@pytest.fixture
def sqlite_bank(tmp_path, bundle):
    """For behaviour that does not depend on the database."""
    with Bank(Settings(tmp_path / "home"), bundle) as bank:
        yield bank


@pytest.fixture
def second_product(bank, bundle):
    """The name of another live product in `bank`."""
    other = bundle.product.model_dump() | {"name": "van-loan"}
    bank.release(with_product(bundle, Product.model_validate(other)), 1)
    return other["name"]
