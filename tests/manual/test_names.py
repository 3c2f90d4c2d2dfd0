"""Each command, option, route, setting and benchmark that a page names exists."""

import re
import tomllib

import pytest
import typer

from counterlend.cli.main import app
from tests.manual.pages import PAGES, ROOT, blocks, commands, spans

CLI = typer.main.get_command(app)


def code_in(page):
    return [*spans(page), *(line for block in blocks(page, "sh") for line in commands(block))]


def unknown_words(line):
    words, command = line.split(), CLI
    while words and hasattr(command, "commands") and re.fullmatch("[a-z][a-z-]*", words[0]):
        if (command := command.commands.get(name := words.pop(0))) is None:
            return [name]
    # With a placeholder for its name, it may be any command of the group.
    meant = getattr(command, "commands", {"": command}).values()
    known = {name for one in meant for o in one.params for name in (*o.opts, *o.secondary_opts)}
    return sorted(set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", line)) - known - {"--help"})


def test_a_wrong_command_or_option_is_noticed():
    assert unknown_words("keys creat --role admin") == ["creat"]
    assert unknown_words("keys create --role admin [--produce NAME]") == ["--produce"]


@pytest.mark.parametrize("page", PAGES)
def test_commands_options_and_benchmarks(page):
    for code in code_in(page):
        if call := re.search(r"(?:^|\$\(|=\S+ )counterlend ([^|#)]*)|run --rm cli (.*)", code):
            assert unknown_words(call[1] or call[2] or "") == [], code
        for name in re.findall(r"-m benchmarks\.(\w+)", code):
            assert (ROOT / f"benchmarks/{name}.py").exists(), code
    for block in blocks(page, "toml"):
        tomllib.loads(block)


def test_routes(sqlite_bank):
    paths = sqlite_bank.client.get("/openapi.json").json()["paths"]
    routes = [
        re.compile(re.sub(r"\{\w+\}", "[^/]+", f"{method.upper()} {path}"))
        for path, methods in paths.items()
        for method in methods
    ]
    named = {
        (page, route)
        for page in PAGES
        for span in spans(page)
        for route in re.findall(r"^[A-Z]+ /v1/[^ ?]+", span)
    }
    assert named
    assert [one for one in named if not any(route.fullmatch(one[1]) for route in routes)] == []


def test_settings():
    sources = [*ROOT.glob("app/**/*.py"), *ROOT.glob("deploy/*.sh"), ROOT / "docker-compose.yml"]
    known, named = (
        {name for file in files for name in re.findall(r"COUNTERLEND_\w+", file.read_text())}
        for files in (sources, PAGES.values())
    )
    assert named - known == set()
