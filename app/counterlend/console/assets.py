"""The style sheet and the scripts. Plotly's comes from its own package, so no page calls out."""

import functools
import hashlib
from importlib import resources
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import Route

_FILES = {
    "console.css": ("counterlend.console", "static/console.css"),
    "console.js": ("counterlend.console", "static/console.js"),
    "icon.svg": ("counterlend.console", "static/icon.svg"),
    "plotly.js": ("plotly", "package_data/plotly.min.js"),
}
_HEADERS = {"Cache-Control": "max-age=31536000, immutable", "X-Content-Type-Options": "nosniff"}


@functools.cache
def asset_url(name: str) -> str:
    """It changes with the content, so a browser may keep the file for good."""
    return f"/assets/{name}?v={hashlib.blake2s(_path(name).read_bytes()).hexdigest()[:12]}"


def _path(name: str) -> Path:
    package, path = _FILES[name]
    return Path(str(resources.files(package) / path))


async def _send(request: Request) -> FileResponse:
    if (name := request.path_params["name"]) not in _FILES:
        raise HTTPException(404)
    return FileResponse(_path(name), headers=_HEADERS)


route = Route("/assets/{name}", _send, include_in_schema=False)
