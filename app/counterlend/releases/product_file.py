"""Read a product's TOML file."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from counterlend.errors import InvalidInputError
from counterlend.tapes.text import decode
from counterlend_models.product import Product

MAX_BYTES = 5_000_000


def read_product_file(path: Path) -> Product:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InvalidInputError(f"{path} is over {MAX_BYTES:,} bytes, so it is no product file.")
    try:
        return Product.model_validate(tomllib.loads("\n".join(decode(content).splitlines())))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        faults = [
            ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"])))
            for fault in error.errors(include_input=False)
        ]
        listed = "\n  ".join(faults).replace("Value error, ", "")
        raise InvalidInputError(f"{path} is not a valid product file:\n  {listed}") from None
