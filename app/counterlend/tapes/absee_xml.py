"""Stream the records of SEC ABS-EE asset data files (exhibit 102)."""

from collections.abc import Iterator
from typing import IO
from xml.parsers import expat

from counterlend.errors import InvalidInputError

MAX_FILING_BYTES = 20_000_000_000
MAX_RECORD_BYTES = 1_000_000
_CHUNK = 1 << 18
# Joins the values of an element that a record repeats.
REPEAT = "|"
_ROOT, _RECORD, _FIELD = 1, 2, 3


class _Records:
    def __init__(self) -> None:
        self.done: list[dict[str, str]] = []
        self.text: list[str] = []
        self._record: dict[str, str] = {}
        self._depth = 0

    def start(self, name: str, _: object) -> None:
        self._depth += 1
        self.text.clear()
        if self._depth != _FIELD:
            wanted = {_ROOT: "assetData", _RECORD: "assets"}.get(self._depth)
            if name.rpartition(":")[2] != wanted:
                raise InvalidInputError(
                    "The only XML that can be read is an ABS-EE asset data file (exhibit 102): "
                    "<assets> records of plain fields, inside <assetData>."
                )

    def end(self, name: str) -> None:
        if self._depth == _FIELD:
            field, value = name.rpartition(":")[2], "".join(self.text).strip()
            if field in self._record:
                value = REPEAT.join(sorted({*self._record[field].split(REPEAT), value} - {""}))
            self._record[field] = value
        elif self._depth == _RECORD:
            self.done.append(self._record)
            self._record = {}
        self._depth -= 1


def _refuse_doctype(*_: object) -> None:
    # Entities can only be declared in a DOCTYPE, so nothing can expand or be fetched.
    raise InvalidInputError("The XML has a DOCTYPE, which no ABS-EE filing has. Remove it.")


def filing_records(stream: IO[bytes], name: str) -> Iterator[dict[str, str]]:
    records, parser = _Records(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = records.start
    parser.EndElementHandler = records.end
    parser.CharacterDataHandler = records.text.append
    total = since_record = 0
    while True:
        chunk = stream.read(_CHUNK)
        try:
            parser.Parse(chunk if total else chunk.lstrip(), not chunk)
        except expat.ExpatError, LookupError, ValueError:
            raise InvalidInputError(
                f"{name} is not well-formed XML at line {parser.ErrorLineNumber:,}: "
                f"{expat.ErrorString(parser.ErrorCode)}."
            ) from None
        total += len(chunk)
        since_record = 0 if records.done else since_record + len(chunk)
        if since_record > MAX_RECORD_BYTES or total > MAX_FILING_BYTES:
            raise InvalidInputError(
                f"A filing may have at most {MAX_FILING_BYTES:,} bytes, and one record of it "
                f"{MAX_RECORD_BYTES:,}."
            )
        yield from records.done
        records.done.clear()
        if not chunk:
            return
