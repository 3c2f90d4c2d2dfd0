import gc
import os
import shutil
from pathlib import Path

import hypothesis
import pytest
from filelock import FileLock

from counterlend.database.migrate import open_database
from counterlend.settings import Settings
from counterlend_models.bundle import Bundle
from counterlend_models.product import Product
from tests.support.bank import Bank, train_simulated, with_product
from tests.support.postgres import Postgres, find_programs
from tests.support.programs import need_program

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    # The suite fills the cores by itself, and must not touch the developer's own service.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    for name in ("COUNTERLEND_HOME", "COUNTERLEND_DATABASE_URL", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    gc.set_threshold(200_000)  # as in a command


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
    # Autovacuum would visit every test's database once a minute, for the rest of the run.
    with Postgres("--autovacuum=off") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("migrated")
    open_database(Settings(home)).close()
    return home


@pytest.fixture(scope="session")
def migrated_url(postgres, migrated_home):
    url = postgres.new_database()
    open_database(Settings(migrated_home, url)).close()
    return url


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    """An empty database of each kind. For a bank, it is a copy of one that has its tables."""
    home, fixture = tmp_path / "home", request.getfixturevalue
    for_a_bank = "bank" in request.fixturenames
    if request.param == "postgresql":
        like = fixture("migrated_url") if for_a_bank else "template1"
        return Settings(home, fixture("postgres").new_database(like))
    if for_a_bank:
        shutil.copytree(fixture("migrated_home"), home, dirs_exist_ok=True)
    return Settings(home)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """For what is made once for all the test processes."""
    folder = tmp_path_factory.getbasetemp()
    return folder if worker_id == "master" else folder.parent


@pytest.fixture(scope="session")
def demo_home(shared_folder):
    """Copy it before writing to it."""
    from tests.support.demo import build_demo  # takes seconds, and this file is read first

    return build_demo(shared_folder / "shared demo")


@pytest.fixture(scope="session")
def bundle(shared_folder):
    """The simulated lender's model."""
    path = shared_folder / "bundle.json"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            path.write_bytes(train_simulated().to_bytes())
    return Bundle.from_bytes(path.read_bytes())


@pytest.fixture
def bank(settings, bundle):
    with Bank(settings, bundle) as bank:
        yield bank


@pytest.fixture
def sqlite_bank(tmp_path, migrated_home, bundle):
    """For behaviour that does not depend on the database."""
    home = shutil.copytree(migrated_home, tmp_path / "home", dirs_exist_ok=True)
    with Bank(Settings(home), bundle) as bank:
        yield bank


@pytest.fixture
def second_product(bank, bundle):
    """The name of another live product in `bank`."""
    other = bundle.product.model_dump() | {"name": "van-loan"}
    bank.release(with_product(bundle, Product.model_validate(other)), 1)
    return other["name"]
