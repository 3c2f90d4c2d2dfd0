"""Commands for auditors and for data protection."""

from datetime import UTC, datetime, time
from typing import TYPE_CHECKING, Annotated

import typer

from counterlend.cli.terminal import AsJson, ProductArgument, print_json, print_table, progress
from counterlend.cli.workspace import Workspace
from counterlend.errors import CounterlendError, InvalidInputError

if TYPE_CHECKING:
    from counterlend.audit.subjects import Subject

commands = typer.Typer()
hold_commands = typer.Typer(help="Legal holds, which stop erasure.", no_args_is_help=True)

Product = Annotated[str | None, typer.Option(metavar="NAME", help="By default, every product.")]
Applicant = Annotated[str | None, typer.Option(metavar="ID", help="An `applicant_id`.")]
Application = Annotated[
    str | None, typer.Option(metavar="ID", help="An `application_id`. Needs --product.")
]


@commands.command()
def replay(
    name: ProductArgument,
    since: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="From this day, in UTC.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Recompute stored decisions. Fails if any comes out differently."""
    from counterlend.audit import replay as replaying

    start = since and datetime.combine(since, time(), UTC)
    with progress() as step:
        result = replaying.replay(Workspace().database, name, since=start, progress=step)
    if as_json:
        print_json(result)
    else:
        typer.echo(
            f"Replayed {result.replayed:,} decisions: {result.mismatched:,} mismatched. "
            f"{result.erased:,} more are erased."
        )
        for decision_id, fields in result.mismatches.items():
            typer.echo(f"  {decision_id}: {', '.join(fields)}")
    if result.mismatched:
        raise CounterlendError("Some stored decisions do not follow from their inputs and release.")


@commands.command()
def audit(
    product: Product = None,
    applicant: Applicant = None,
    application: Application = None,
    as_json: Annotated[bool, typer.Option("--json", help="It is always JSON.")] = True,
) -> None:
    """Print, as JSON, all that is stored about one applicant or application."""
    from counterlend.audit.export import export_subject

    subject, workspace = _subject(product, applicant, application), Workspace()
    print_json(export_subject(workspace.database, workspace.actor, subject))


@commands.command()
def erase(
    product: Product = None,
    applicant: Applicant = None,
    application: Application = None,
    as_json: AsJson = False,
) -> None:
    """Erase one applicant's or application's personal data, for good."""
    from counterlend.audit.erasure import erase_subject

    subject, workspace = _subject(product, applicant, application), Workspace()
    erased = erase_subject(workspace.database, workspace.actor, subject)
    if as_json:
        print_json(erased)
    else:
        typer.echo(f"Erased: {erased}.")


@commands.command()
def purge(
    name: ProductArgument,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and erase nothing.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Even if retention ends before loans mature.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Erase the personal data that is past the product's retention period, for good."""
    from counterlend.audit import erasure

    workspace = Workspace()
    with progress() as step:
        step("Finding what is due")
        purged = erasure.purge(
            workspace.database, workspace.actor, name, dry_run=dry_run, force=force
        )
    if as_json:
        print_json(purged)
    else:
        typer.echo(
            f"{'Would erase' if dry_run else 'Erased'}, from before {purged.before:%Y-%m-%d}: "
            f"{purged}. Applications kept under a legal hold: {purged.held:,}."
        )


@commands.command()
def actions(
    product: Product = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The latest so many.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Show the log of administrative actions, newest first."""
    from counterlend.database.actions import list_actions

    with Workspace().database.read(60) as connection:
        found = list_actions(connection, product, limit)
    if as_json:
        print_json({"actions": found})
        return
    rows = (
        [
            f"{one['recorded_at']:%Y-%m-%d %H:%M:%S}",
            *(one[key] or "" for key in ("actor", "action", "product")),
            ", ".join(
                f"{key} {value}" for key, value in one["detail"].items() if value is not None
            ),
        ]
        for one in found
    )
    print_table(["When (UTC)", "Who", "What", "Product", "Detail"], rows)


@hold_commands.command()
def place(
    reason: Annotated[str, typer.Option(help="Such as the matter's reference.")],
    product: Product = None,
    applicant: Applicant = None,
    application: Application = None,
) -> None:
    """Hold an applicant, an application or, with --product alone, a whole product."""
    from counterlend.audit.holds import place_hold

    whole = None if applicant is not None or application is not None else product
    if not (whole or applicant or application):
        raise InvalidInputError("Give --applicant, --application or --product.")
    target, workspace = whole or _subject(product, applicant, application), Workspace()
    ids = place_hold(workspace.database, workspace.actor, target, reason)
    typer.echo(f"Placed hold {', '.join(map(str, ids))}.")


@hold_commands.command()
def lift(hold: Annotated[int, typer.Argument(min=1, max=2**62, help="The hold's id.")]) -> None:
    """End a hold."""
    from counterlend.audit.holds import lift_hold

    workspace = Workspace()
    lift_hold(workspace.database, workspace.actor, hold)
    typer.echo(f"Lifted hold {hold}.")


@hold_commands.command("list")
def list_all(as_json: AsJson = False) -> None:
    """Show the holds in force."""
    from counterlend.audit.holds import list_holds

    holds = list_holds(Workspace().database)
    if as_json:
        print_json({"holds": holds})
        return
    rows = (
        [
            str(hold["id"]),
            f"{'all of' if hold['whole_product'] else 'one subject in'} {hold['product']}",
            *(hold["reason"], hold["actor"], f"{hold['recorded_at']:%Y-%m-%d}"),
        ]
        for hold in holds
    )
    print_table(["Id", "Covers", "Why", "Who", "Since"], rows)


def _subject(product: str | None, applicant: str | None, application: str | None) -> Subject:
    from counterlend.audit.subjects import Subject
    from counterlend.validation import validated

    if (applicant is None) == (application is None):
        raise InvalidInputError("Give either --applicant or --application.")
    if application is not None and product is None:
        raise InvalidInputError("--application needs --product, as each product has its own ids.")
    return validated(Subject, product=product, applicant_id=applicant, application_id=application)
