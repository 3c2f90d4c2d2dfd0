import pytest

from counterlend.cli.terminal import print_table
from counterlend_models.wording import counted


@pytest.fixture
def printed(capsys, monkeypatch):
    def table(header, *rows, columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        print_table(header, rows)
        return capsys.readouterr().out.splitlines()

    return table


def test_prose_wraps_and_the_figures_beside_it_do_not(printed):
    row = ["2027-01-01 10:00:00", "12.3% (11.1–14.4)", "a long reason " * 9]
    lines = printed(["When", "Default rate", "Why"], row)
    assert max(map(len, lines)) <= 80
    assert row[0] in lines[2]
    assert row[1] in lines[2]
    assert " ".join(lines).count("reason") == 9


def test_intervals_go_under_their_estimates_where_the_line_is_too_short(printed):
    row = ["0.123 *", "+123,456 −123,456", "12.3% (11.1–14.4)", "34,567 (-1,000 to 2,000,000)"]
    lines = printed(["PD below", "In / out", "Default rate", "Profit"], row, columns=70)
    assert max(map(len, lines)) <= 70
    assert lines[3].split(maxsplit=1) == ["(11.1–14.4)", "(-1,000 to 2,000,000)"]


def test_an_id_is_whole_however_narrow_the_terminal(printed):
    key = "0193e5c0-7c1a-7000-8000-0123456789ab"
    assert key in printed(["Id", "Name"], [key, "loan-system"], columns=20)[2]


def test_only_one_is_singular():
    assert [counted(n, "loan") for n in (0, 1, 2_000)] == ["0 loans", "1 loan", "2,000 loans"]
    assert counted(1, "loan is", "loans are") == "1 loan is"


def test_a_callers_text_cannot_command_the_terminal(capsys):
    print_table(["Group"], [["a\x1b[2Jb"]])
    assert "a\\x1b[2Jb" in capsys.readouterr().out
