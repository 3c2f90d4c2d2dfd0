"""The backup file: a zip of SQLite snapshots and artifacts, with a manifest of what it holds."""

import shutil
import zipfile
import zlib
from collections.abc import Mapping
from compression.zstd import ZstdError
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from counterlend.errors import ConflictError, InvalidInputError

DATABASE, REGISTRY, ARTIFACTS = "counterlend.db", "mlflow.db", "artifacts"
_MANIFEST = "counterlend-backup.json"
_MAX_MANIFEST_BYTES = 64 * 2**20  # about 700,000 file names
# zipfile meets an encrypted member with RuntimeError, and a missing one with KeyError.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ZstdError,
    EOFError,
    KeyError,
    RuntimeError,
    ValidationError,
)


class Manifest(BaseModel):
    format_version: Literal[1] = 1
    taken_at: AwareDatetime
    files: list[str]


class NotABackupError(InvalidInputError):
    def __init__(self, file: Path, cause: str = "") -> None:
        super().__init__(
            f"{file} is damaged, or is not a backup that this version of Counterlend can read. "
            + " ".join(filter(None, [cause, "Nothing was restored."]))
        )


def pack(file: Path, members: Mapping[str, Path], taken_at: datetime) -> None:
    with zipfile.ZipFile(
        file, "w", zipfile.ZIP_ZSTANDARD, compresslevel=1, strict_timestamps=False
    ) as archive:
        archive.writestr(_MANIFEST, Manifest(taken_at=taken_at, files=[*members]).model_dump_json())
        for name, path in members.items():
            archive.write(path, name)


def unpack(file: Path, folder: Path) -> Manifest:
    """zipfile checks each member's checksum, holds it to its stated size and to the folder."""
    try:
        with file.open("rb") as stream:
            if not zipfile.is_zipfile(stream):
                cause = f"It is no zip file, or was cut short at {file.stat().st_size:,} bytes."
                raise NotABackupError(file, cause)
        with zipfile.ZipFile(file) as archive:
            if _MANIFEST not in archive.namelist():
                raise NotABackupError(
                    file, f"It has no {_MANIFEST} at its top. Give the zip as `backup` wrote it."
                )
            if archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES:
                raise NotABackupError(file)
            manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
            members = [archive.getinfo(name) for name in {DATABASE, *manifest.files}]
            needed = sum(member.file_size for member in members)
            if needed > shutil.disk_usage(folder).free:
                raise ConflictError(
                    f"The backup unpacks to {needed / 1e6:,.0f} MB, more than is free in "
                    f"{folder.parent}. Nothing was restored."
                )
            archive.extractall(folder, members)
    except _DAMAGE as error:
        raise NotABackupError(file) from error
    return manifest
