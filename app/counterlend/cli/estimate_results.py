"""Run a question for the `estimate` commands, and show its answer."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import typer

from counterlend.cli.terminal import note, print_json, print_table, progress
from counterlend.cli.workspace import Workspace
from counterlend.errors import InvalidInputError
from counterlend.evaluation.book import Book
from counterlend.evaluation.cutoff_change import SideBySide
from counterlend.evaluation.entries import Registration, register
from counterlend.evaluation.on_files import estimate_on_file
from counterlend.evaluation.on_log import estimate_on_log
from counterlend.evaluation.questions import Question
from counterlend.releases.product_file import parse_tape_settings
from counterlend.releases.release import live_release
from counterlend.training.report.evaluation_page import write_page
from counterlend.validation import validated
from counterlend_models.evaluation.results import Evaluation

_LISTS = "controls", "by", "balance", "placebo", "treated"


def run_design(design: str, options: dict[str, Any]) -> None:
    """`options` are the command's own."""
    workspace, given = (
        Workspace(),
        {key: value for key, value in options.items() if value is not None},
    )
    as_json, html, scheduler, name, assumption, owner = (
        given.pop(key, None)
        for key in ("as_json", "html", "scheduler", "register", "assumption", "for_product")
    )
    for key in given.keys() & _LISTS:
        given[key] = [
            part.strip() for text in given[key] for part in text.split(",") if part.strip()
        ]
    if "tape" in given:
        given["tape"] = str(Path(given["tape"]).absolute())
    if given.get("learner") == "none":
        del given["learner"]
    settings = parse_tape_settings(given.pop("tape_setting", ()))
    question = validated(Question, design=design, tape_settings=settings, **given)
    registration = _registration(workspace, question, name, assumption, owner)
    page = page_path(workspace, html, design, question.model_dump_json())
    with progress() as step:
        step("Estimating")
        result, question = _answer(workspace, question, scheduler)
    write_page(
        page, f"{question.product or Path(question.tape or '').name}: policy evaluation", result
    )
    if registration:
        register(workspace.database, workspace.actor, registration, question, result)
        note(f"Registered as {registration.name} for {registration.product}.")
    if as_json:
        print_json(as_document(result) | {"page": str(page)})
        return
    checks = (
        f"  {c.status.upper() if c.status == 'failed' else c.status:<8} {c.name}: {c.reading}"
        for c in result.checks
    )
    lines = [result.variation, f"Assumes: {result.assumption}", "", result.reading]
    lines += [
        f"Method: {design}, {result.method}, on {result.rows:,} rows.",
        "",
        "Checks:",
        *checks,
    ]
    typer.echo("\n".join([*lines, "", *result.notes, f"Plots: {page}"]))


def show_comparison(comparison: SideBySide, page: Path, as_json: bool) -> None:
    if as_json:
        summary = {
            key: getattr(comparison, key) for key in comparison.__slots__ if key != "attempts"
        }
        designs = {
            each.design: {"population": each.population, "refusal": each.refusal}
            | (as_document(each.result) if each.result else {})
            for each in comparison.attempts
        }
        print_json(summary | {"designs": designs, "page": str(page)})
        return
    rows, lines = [], []
    for each in comparison.attempts:
        if result := each.result:
            failed = [check for check in result.checks if check.status == "failed"]
            checks = f"{len(failed)} failed" if failed else "none failed"
            rows.append(
                [each.design, each.population, result.shown(result.estimate), result.span, checks]
            )
            lines += [
                f"{each.design}: {result.variation}",
                *(f"  FAILED {check.reading}" for check in failed),
            ]
        else:
            rows.append([each.design, each.population, "refused", "", ""])
            lines.append(f"{each.design}: {each.refusal}")
    typer.echo(comparison.heading)
    print_table(["Design", "Applicants", "Default rate", "95% interval", "Checks"], rows)
    typer.echo("\n".join([*lines, f"Plots: {page}"]))


def as_document(result: Evaluation) -> dict[str, Any]:
    document = {key: value for key, value in asdict(result).items() if key != "plots"}
    return {"reading": result.reading, **document}


def page_path(workspace: Workspace, html: Path | None, kind: str, asked: str) -> Path:
    """Asking the same again replaces its page."""
    if html is None:
        folder = workspace.settings.in_home("estimates")
        folder.mkdir(exist_ok=True)
        return folder / f"{kind}-{hashlib.sha256(asked.encode()).hexdigest()[:8]}.html"
    if html.suffix.lower() not in (".html", ".htm") or not html.parent.is_dir():
        raise InvalidInputError("--html must name an .html file in a folder that exists.")
    return html


def _registration(
    workspace: Workspace,
    question: Question,
    name: str | None,
    assumption: str | None,
    owner: str | None,
) -> Registration | None:
    if name is None:
        if assumption or owner:
            raise InvalidInputError("--assumption and --for need --register NAME.")
        return None
    if (owner is None) == (question.product is None):
        raise InvalidInputError("--register needs --product or, with a file, --for PRODUCT.")
    registration = validated(
        Registration, product=owner or question.product, name=name, assumption=assumption
    )
    with workspace.database.read() as connection:
        live_release(connection, registration.product)
    return registration


def _answer(
    workspace: Workspace, question: Question, scheduler: str | None
) -> tuple[Evaluation, Question]:
    """And the question that gives this same design later."""
    if question.product:
        if scheduler:
            raise InvalidInputError(
                "--scheduler works on Parquet. Run `counterlend outcomes export` first."
            )
        book = Book.load(workspace.database, workspace.clock, question.product, question.as_of)
        if question.design == "did" and not question.unit:
            question = question.model_copy(
                update={"since": book.eras[book.change(question.since)].began_on}
            )
        return estimate_on_log(book, question), question
    if question.design == "dml":
        from counterlend.evaluation.partitioned import estimate_on_partitions, is_partitioned

        if scheduler or is_partitioned(question):
            return estimate_on_partitions(question, scheduler), question
    return estimate_on_file(question), question
