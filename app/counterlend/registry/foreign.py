"""Fetch an XGBoost model that someone else logged to MLflow. MLflow never loads it."""

import counterlend.registry.environment  # noqa: F401  # isort: skip

import re
import tempfile
from pathlib import Path

import yaml
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from counterlend.errors import InvalidInputError, NotFoundError
from counterlend.registry.client import Registry, outages_named, unless

_ADDRESS = re.compile(r"models:/(?P<name>[^/@]+)(/(?P<version>\d{1,9})|@(?P<alias>[\w-]+))")


class ForeignModels(Registry):
    def xgboost_file(self, address: str, max_bytes: int) -> bytes:
        """Takes `models:/NAME/VERSION` or `models:/NAME@ALIAS`."""
        if not (parts := _ADDRESS.fullmatch(address)):
            raise InvalidInputError(
                "An MLflow model is models:/NAME/VERSION or models:/NAME@ALIAS."
            )
        name = parts["name"]
        if version := parts["version"] or self.aliased(name, parts["alias"]):
            with (
                outages_named(),
                unless("RESOURCE_DOES_NOT_EXIST"),
                tempfile.TemporaryDirectory() as folder,
            ):
                source = self._client.get_model_version_download_uri(name, str(version))
                files = get_artifact_repository(source, self._uri, self._uri)
                sizes = {Path(f.path).name: f.file_size or 0 for f in files.list_artifacts("")}

                def read(file: str | None) -> bytes:
                    if file is None or file not in sizes:
                        raise InvalidInputError(
                            f"{address} was not logged by mlflow.xgboost, and no other kind is "
                            "loaded. Export it with save_model('model.json'), and import that."
                        )
                    if sizes[file] > max_bytes:
                        raise InvalidInputError(f"A model may have at most {max_bytes:,} bytes.")
                    return Path(files.download_artifacts(file, folder)).read_bytes()

                return read(_model_file(read("MLmodel")))
        raise NotFoundError(f"The registry has no {address}.")


def _model_file(description: bytes) -> str | None:
    try:
        return str(yaml.safe_load(description)["flavors"]["xgboost"]["data"])
    except yaml.YAMLError, KeyError, TypeError, RecursionError:
        return None
