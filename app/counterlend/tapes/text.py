"""Bytes to text."""

import charset_normalizer

from counterlend.errors import InvalidInputError

# Unicode, and what Windows and Excel save. Left to choose among a hundred, the library takes
# a few accented letters for some rare code page.
_USUAL = [
    *("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "cp932", "gb18030", "cp949"),
]


def encoding_of(content: bytes, stated: str | None = None) -> str:
    """The codec that reads `content`. A byte-order mark may be left at the start of the text."""
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=[stated] if stated else _USUAL, threshold=2.0
    )
    # The library can rank a code page above UTF-8, but text is never valid UTF-8 by accident.
    match = min(matches, key=lambda m: "utf_8" not in m.could_be_from_charset, default=None)
    if match is None:
        raise InvalidInputError(
            f"The file is not text in {stated or 'a usual encoding'}. Save it as UTF-8 or, for a "
            "tape, set encoding under [tape]."
        )
    return match.encoding


def decode(content: bytes) -> str:
    return content.decode(encoding_of(content)).removeprefix("\ufeff")
