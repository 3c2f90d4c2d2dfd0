"""Which type a file's control is given."""

import pytest

from counterlend.errors import InvalidInputError
from counterlend.evaluation.columns import traits
from counterlend.tapes.reader import read_tape


def test_amounts_with_many_words_among_them_are_not_taken_for_a_category(tmp_path):
    rows = (f"{n % 3},{40_000 + n}\n" if n % 4 else "3+,unknown\n" for n in range(100))
    (tmp_path / "t.csv").write_text("lates,income\n" + "".join(rows))
    tape = read_tape(tmp_path / "t.csv")
    assert traits(tape, ["lates"])["lates"].dtype == object
    with pytest.raises(InvalidInputError, match="row 2, column 'income': not a number"):
        traits(tape, ["income"])
