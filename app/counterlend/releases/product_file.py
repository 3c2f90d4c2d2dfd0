"""Read a product's TOML file."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from counterlend.errors import InvalidInputError
from counterlend.tapes.text import decode
from counterlend.validation import plain_message
from counterlend_models.product import Product, ProductName
from counterlend_models.tape_settings import TapeSettings

MAX_BYTES = 5_000_000


def read_product_file(path: Path) -> Product:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InvalidInputError(f"{path} is over {MAX_BYTES:,} bytes, so it is no product file.")
    try:
        text = decode(content)
    except InvalidInputError as error:
        raise InvalidInputError(f"Cannot read {path}. {error}") from None
    return parse_product(text, str(path))


def parse_product(text: str, source: str) -> Product:
    text = re.sub(r"\r\n?", "\n", text)
    try:
        return Product.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidInputError(
            f"{source} is not valid TOML: {error}.{_culprit(text, error)}"
        ) from None
    except ValidationError as error:
        raise _refusal(f"{source} is not a valid product file", error) from None


def _culprit(text: str, error: Exception) -> str:
    """The line at fault, written so that a no-break space shows."""
    place = re.search(r"at line (\d+)", str(error))
    if place is None:
        return ""
    line = text.split("\n")[int(place[1]) - 1][:200]
    curly = " Use straight quotes." if re.search("[\u2018\u2019\u201c\u201d]", line) else ""
    return f" The line reads {line!r}.{curly}"


def parse_tape_settings(pairs: Iterable[str]) -> TapeSettings:
    """The `[tape]` table from a command line's `KEY=VALUE` options. `keep` may be repeated."""
    table: dict[str, Any] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        key = key.strip().replace("-", "_")
        if key == "keep":
            table.setdefault(key, []).append(value)
        else:
            table[key] = value.strip("\"'").replace("\\t", "\t")
    try:
        return TapeSettings.model_validate(table, strict=False)
    except ValidationError as error:
        raise _refusal("--tape takes KEY=VALUE, as under [tape]", error) from None


def check_product_name(name: str) -> None:
    try:
        TypeAdapter(ProductName).validate_python(name)
    except ValidationError as error:
        raise _refusal("--name cannot name a product", error) from None


def _refusal(headline: str, error: ValidationError) -> InvalidInputError:
    faults = [
        ": ".join(filter(None, (".".join(map(str, fault["loc"])), plain_message(fault))))
        for fault in error.errors(include_input=False)
    ]
    return InvalidInputError("\n  ".join([f"{headline}:", *faults]))
