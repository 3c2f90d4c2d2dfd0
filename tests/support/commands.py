"""Commands in this process, which is quicker than starting one."""

from typer.testing import CliRunner

from counterlend.cli.main import app
from tests.support.processes import environment


def invoke(bank, *arguments):
    """Returns standard output. The command's error, if any, is raised."""
    words = [str(argument) for argument in arguments]
    result = CliRunner().invoke(app, words, env=environment(bank.settings), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
