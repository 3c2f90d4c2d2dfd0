"""Open a tape: unpack it, and tell its format from its first bytes rather than its name."""

import contextlib
import functools
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from counterlend.errors import InvalidInputError
from counterlend.tapes.absee_xml import filing_records
from counterlend.tapes.cells import Cells, cells_from_records
from counterlend.tapes.delimited import read_delimited
from counterlend.tapes.typed_formats import read_excel, read_json_lines, read_parquet
from counterlend_models.tape_settings import TapeSettings

MAX_BYTES = 2_000_000_000
MAX_FILES = 1_000
_ZIP, _GZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"PAR1"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_OTHER_BINARY = (b"%PDF", b"7z\xbc", b"Rar!", b"BZh9", b"\xfd7zX", b"(\xb5/\xfd", b"\x89PNG", _GZIP)
# Up to four bytes of byte-order mark, and the zero bytes of UTF-16, come before the first sign.
_LEAD = rb"[\xef\xbb\xbf\xff\xfe\x00\s]*"
_XML = re.compile(_LEAD + rb"<\x00*(\?|!|[\w:\x00]+[\s\x00]+x|a\x00*s\x00*s|h\x00*t)")
# A comment or a code fence above JSON must not make it pass for CSV.
_JSON = re.compile(_LEAD + rb"((#|//|```)[^\n]*\n\s*)*" + rb'(\[[\s\x00]*)?\{[\s\x00]*["\'}]')
_NOT_DATA = re.compile(r"(?i)(^|/)(__MACOSX/|\.|readme|licen[sc]e)|\.(md|pdf|docx?|xsd|html?)$")


@dataclass(frozen=True, slots=True)
class _Source:
    name: str
    size: int
    open: Callable[[], IO[bytes]]

    @contextlib.contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        with self.open() as stream:
            is_gzip = stream.read(2) == _GZIP
            stream.seek(0)
            yield cast("IO[bytes]", gzip.GzipFile(fileobj=stream)) if is_gzip else stream

    def start(self) -> bytes:
        with self.unpacked() as stream:
            return stream.read(512)

    def content(self) -> bytes:
        _check_size(self.size)
        with self.unpacked() as stream:
            # Measured before it is kept, as gzip does not state the size beforehand.
            _check_size(size := stream.seek(MAX_BYTES + 1) if _is_gzip(stream) else self.size)
            stream.seek(0)
            return stream.read(size)


def _is_gzip(stream: object) -> bool:
    return isinstance(stream, gzip.GzipFile)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InvalidInputError(f"A tape may have at most {MAX_BYTES:,} bytes, unpacked.")


def read_cells(path: Path, expect: Collection[str], settings: TapeSettings) -> tuple[Cells, bool]:
    """The cells, and whether they came from ABS-EE filings."""
    try:
        with contextlib.ExitStack() as stack:
            sources = _sources(path, settings.member, stack)
            if all(_XML.match(source.start()) for source in sources):
                return cells_from_records(enumerate(_filings(sources), 1)), True
            if len(sources) > 1:
                names = ", ".join(source.name for source in sources[:10])
                raise InvalidInputError(
                    f"It holds several files ({names}). Name one with member under [tape]."
                )
            return _read_table(sources[0].content(), expect, settings), False
    except zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError:
        raise InvalidInputError(
            "The archive is damaged, cut short or packed in an unusual way. Unpack it first."
        ) from None
    except OSError as error:
        raise InvalidInputError(f"{error.strerror or error}.") from None


def _on_disk(path: Path) -> _Source:
    return _Source(path.name, path.stat().st_size, lambda: path.open("rb"))


def _sources(path: Path, member: str | None, stack: contextlib.ExitStack) -> list[_Source]:
    if path.is_dir():
        return _chosen([_on_disk(file) for file in path.iterdir() if file.is_file()], member)
    if path.is_file():
        source = _on_disk(path)
    else:  # a pipe can be read only once
        with path.open("rb") as pipe:
            content = pipe.read(MAX_BYTES + 1)
        source = _Source(path.name, len(content), lambda: io.BytesIO(content))
    if not source.start().startswith(_ZIP):
        return [source]
    archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(source.unpacked())))
    if _WORKBOOK_PARTS & {*archive.namelist()}:
        return [source]
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    if any(entry.flag_bits & 1 for entry in entries):
        raise InvalidInputError("The archive has a password. Unpack it first.")
    return _chosen(
        [_Source(e.filename, e.file_size, functools.partial(archive.open, e)) for e in entries],
        member,
    )


def _chosen(sources: list[_Source], member: str | None) -> list[_Source]:
    if len(sources) > MAX_FILES:
        raise InvalidInputError(f"An archive or folder may hold at most {MAX_FILES:,} files.")
    if member is None:
        chosen = [source for source in sources if not _NOT_DATA.search(source.name)]
    else:
        chosen = [s for s in sources if member in (s.name, PurePosixPath(s.name).name)]
    if not chosen:
        raise InvalidInputError(f"It holds no {f'file {member!r}' if member else 'data file'}.")
    return sorted(chosen, key=lambda source: source.name)


def _filings(sources: list[_Source]) -> Iterator[dict[str, str]]:
    for source in sources:
        with source.unpacked() as stream:
            for record in filing_records(stream, source.name):
                record["filing"] = source.name
                yield record


def _read_table(content: bytes, expect: Collection[str], settings: TapeSettings) -> Cells:
    if content.startswith(_ZIP):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if not _WORKBOOK_PARTS & {*archive.namelist()}:
                raise InvalidInputError("It holds another archive. Unpack it first.")
            _check_size(sum(entry.file_size for entry in archive.infolist()))
    if content.startswith((_ZIP, _OLD_EXCEL)):
        return read_excel(content, expect, settings)
    if content.startswith(_PARQUET):
        return read_parquet(content)
    if content.startswith(_OTHER_BINARY) or content[257:262] == b"ustar":
        raise InvalidInputError(
            "It is not CSV, Excel, Parquet, JSON Lines or ABS-EE XML, nor a zip or gzip of one."
        )
    if _JSON.match(content[:512]):
        return read_json_lines(content, settings)
    return read_delimited(content, expect, settings)
