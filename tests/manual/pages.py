"""The manual's pages, and the code in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def all_blocks(page):
    """Each one's language and text. Commands count as `sh` even where no language is given."""
    found = _BLOCK.findall(PAGES[page].read_text())
    return [
        ("sh" if kind == "bash" or (not kind and text.startswith("counterlend ")) else kind, text)
        for kind, text in found
    ]


def blocks(page, language):
    return [text for kind, text in all_blocks(page) if kind == language]


def prose(page):
    return _BLOCK.sub("", PAGES[page].read_text())


def spans(page):
    """What stands between single backticks."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def commands(block):
    """A command goes on past a backslash or an open quote."""
    command = ""
    for line in block.replace("\\\n", " ").splitlines(keepends=True):
        command += line
        try:
            words = shlex.split(command, comments=True)
        except ValueError:
            continue
        if words:
            yield command.strip()
        command = ""
    assert not command, f"A quote is left open: {command}"
