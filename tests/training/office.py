"""An analyst's folder: the real commands, run in this process."""

import json
import shutil

import polars as pl
import tomlkit
from typer.testing import CliRunner

from counterlend.cli.main import app
from counterlend.database.migrate import open_database
from counterlend.registry.client import Registry
from counterlend.releases.bundles import find_bundle
from counterlend.settings import Settings


class Office:
    _empty_registry = None

    def __init__(self, folder):
        self.folder, self.settings = folder, Settings(folder / "home")
        # MLflow takes seconds to build its tables, so they are built once and copied.
        if Office._empty_registry is None:
            first = Settings(folder / "empty")
            Registry(first).has_product("none")
            Office._empty_registry = first.in_home("mlflow.db")
        shutil.copy(Office._empty_registry, self.settings.in_home("mlflow.db"))

    def run(self, *arguments):
        result = CliRunner().invoke(
            app,
            [str(argument) for argument in arguments],
            env={"COUNTERLEND_HOME": str(self.settings.home)},
            catch_exceptions=False,
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder / name

    def file(self, product):
        return self.write("p.toml", tomlkit.dumps(product.model_dump(exclude_defaults=True)))

    def tape(self, columns, **more):
        frame = pl.DataFrame({name: list(v.tolist()) for name, v in (columns | more).items()})
        return self.write("tape.csv", frame.fill_nan(None).write_csv())

    def scores(self, name, tape, *options):
        self.run("score", name, tape, "--out", self.folder / "scores.csv", *options)
        return pl.read_csv(self.folder / "scores.csv", infer_schema=False)

    def bundle(self, name, version):
        database = open_database(self.settings)
        with database.read() as connection:
            sealed = find_bundle(connection, name, version)
        database.close()
        return sealed.open()

    def logged(self, file_name):
        return sorted(self.settings.in_home("artifacts").rglob(file_name))
