import csv
import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterlend.errors import InvalidInputError
from counterlend.tapes import delimited, files
from counterlend.tapes.reader import read_tape
from counterlend_models.tape_settings import TapeSettings
from tests.tapes.files import write_workbook

CLEAN = """id,amount,rate,job,opened
00123,1200.5,13.5,Employé de bureau,2016-09-30
0123,900,7.25,,2017-01-02
123,,9.75,Sales,2018-03-04
"""
HEADER, BODY = CLEAN.split("\n", 1)
RECORDS = [
    ["00123", 1200.5, 13.5, "Employé de bureau", "2016-09-30"],
    ["0123", 900.0, 7.25, None, "2017-01-02"],
    ["123", None, 9.75, "Sales", "2018-03-04"],
]
NAMES = HEADER.split(",")


@pytest.fixture
def read(tmp_path):
    def read(content, expect=(), **options):
        path = tmp_path / "tape"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_tape(path, expect=expect, settings=TapeSettings(**options))

    return read


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet():
    buffer = io.BytesIO()
    frame = pl.DataFrame(RECORDS, NAMES, orient="row")
    frame.with_columns(pl.col("opened").str.to_datetime(time_zone="UTC")).write_parquet(buffer)
    return buffer.getvalue()


def assert_clean(tape):
    assert tape.texts("id").tolist() == ["00123", "0123", "123"]
    np.testing.assert_array_equal(tape.numbers("amount"), [1200.5, 900, np.nan])
    assert tape.numbers("rate").tolist() == [13.5, 7.25, 9.75]
    assert tape.categories("job").tolist() == ["employé de bureau", None, "sales"]
    assert tape.dates("opened").astype(str).tolist() == ["2016-09-30", "2017-01-02", "2018-03-04"]


SAVED = {
    "clean": CLEAN,
    "european": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "tabs": CLEAN.replace(",", "\t"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Loans, as of March\n\n" + CLEAN,
    "padded title": "Loans,,,,\nRun by:,risk,,,\n,,,,\n" + CLEAN,
    "group names": "Loan,,Terms,Person,When\n" + CLEAN,
    "dashes": f"{HEADER}\n-,-,,--,-\n{BODY}",
    "units": f"{HEADER}\n,USD,%,,\n{BODY}",
    "empty rows": CLEAN.replace("\n0123", "\n\n  \n,,,,\n0123") + "\n\n",
    "two files joined": CLEAN.replace("\n0123", f"\n{HEADER}\n0123"),
    "totals": CLEAN + "Total,2100.5,,,\n",
    "totals and averages": CLEAN + "Total,2100.5,,,\nAverage:,1050.25,10.2,,\n",
    "footnote": CLEAN + "\nAll amounts in dollars\n",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "case and spaces": CLEAN.replace(",", " , ").replace("amount", "AMOUNT"),
    "spare separator": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "typed": CLEAN.replace("1200.5", '"$1,200.50"').replace("13.5", "13.5%").replace(",,", ",NA,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip from a mac": zipped({"a.csv": CLEAN, "__MACOSX/._a.csv": "x", "README.txt": "x"}),
    "parquet": parquet(),
    "json lines": "\n".join(
        json.dumps({k: v for k, v in zip(NAMES, row, strict=True) if v}) for row in RECORDS
    ),
}


@pytest.mark.parametrize("expect", [(), ("amount",)])
@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_reads_like_the_clean_file(read, way, expect):
    assert_clean(read(SAVED[way], expect))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *(("é", "utf-8"), ("✅ 76 ℃", "utf-8"), ("Zürich", "cp1252"), ("Peña", "cp1252")),
        *(("Crédit à la consommation", "cp1252"), ("£ \u2019s", "cp1252")),
        *(("Москва и область", "cp1251"), ("東京都のかいしゃ", "cp932")),
    ],
)
def test_a_few_letters_among_many_numbers_survive(read, word, encoding):
    text = "a,b\n" + f"1,{word}\n" * 2 + "12345,plain\n" * 30
    assert read(text.encode(encoding)).texts("b")[0] == word


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    sheets = {"Cover": [["About"]] * 9, "Loans": [[], ["March"], NAMES, *RECORDS]}
    path = write_workbook(tmp_path / "a.xlsx", sheets)
    tape = read_tape(path, expect=["amount"])
    assert_clean(tape)
    assert tape.row_numbers.tolist() == [4, 5, 6]
    with pytest.raises(InvalidInputError, match="Did you mean 'Loans'"):
        read_tape(path, settings=TapeSettings(sheet="Loan"))


def test_late_text_in_an_excel_column_does_not_vanish(tmp_path):
    """pola-rs/polars#15748."""
    rows = [["id", "balance"], *([str(n), n] for n in range(150))]
    path = write_workbook(
        tmp_path / "a.xlsx", {"S": [*rows, ["00123", "12,500"], ["0123", "#N/A"]]}
    )
    with pytest.raises(InvalidInputError, match=r"row 152, column 'balance'.*Set decimal"):
        read_tape(path).numbers("balance")
    tape = read_tape(path, settings=TapeSettings(decimal="."))
    np.testing.assert_array_equal(tape.numbers("balance"), [*range(150), 12_500, np.nan])
    assert tape.texts("id")[-2:].tolist() == ["00123", "0123"]


def test_stored_numbers_ignore_the_decimal_setting(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", {"S": [["a", "b"], [1.125, 2.5], [3.375, "3,5"]]})
    tape = read_tape(path, settings=TapeSettings(decimal=","))
    assert tape.numbers("a").tolist() == [1.125, 3.375]
    assert tape.checked("b", "number").faults.count() == 1


def column(read, cells, **options):
    return read("n;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)), **options)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" 36 months", "1 month", "60"], [36, 1, 60]),
        (["$1,200", "$950"], [1200, 950]),
        (["(1,200.50)", "-$3.25", "40.5-", "−2.5", "$(7.5)"], [-1200.5, -3.25, -40.5, -2.5, -7.5]),
        (["1 234,5 €", "12,25 €", "0,5 €"], [1234.5, 12.25, 0.5]),
        (["1'234.50", "12,34,567.5", "1e3", ".5"], [1234.5, 1234567.5, 1000, 0.5]),
        (["1.234", "1.234.567", "2.000.000", "3.000.000"], [1234, 1234567, 2e6, 3e6]),
        (["NaN", "n/a", "#DIV/0!", "-", "None", "7"], [*[np.nan] * 5, 7]),
    ],
)
def test_numbers_as_people_write_them(read, cells, values):
    np.testing.assert_array_equal(column(read, cells).numbers("x"), values)


@pytest.mark.parametrize(
    "cell", ["12k", "1.2 million", "50 CR", "inf", "1e39", "1-2", "(5", "<1", "1.2.3", "1,20"]
)
def test_no_doubtful_number_is_guessed_or_dropped_or_quoted(read, cell):
    with pytest.raises(InvalidInputError, match="row 5, column 'x'") as refusal:
        column(read, ["1.5", "2.5", "3.5", cell]).numbers("x")
    assert cell not in str(refusal.value).split("column 'x'")[1]


@pytest.mark.parametrize("cells", [["6 months", "9 months", "2 years"], ["9%", "13.5%", "0.12"]])
def test_mixed_units_are_refused(read, cells):
    with pytest.raises(InvalidInputError, match=r"row 4.*unit"):
        column(read, cells).numbers("x")


def test_an_ambiguous_number_needs_the_setting_or_the_rest_of_the_file(read):
    with pytest.raises(InvalidInputError, match=r"row 3, column 'x'.*Set decimal"):
        column(read, ["900", "12.500"]).numbers("x")
    assert column(read, ["12.500"], decimal=",").numbers("x") == 12_500
    assert column(read, ["12.500"], decimal=".").numbers("x") == 12.5
    assert read("x;y\n12.500;1,5\n1;2,5\n2;3,5\n").numbers("x")[0] == 12_500


def test_one_typing_mistake_does_not_turn_thousands_into_decimals(read):
    checked = read('n,x\n1,"1,200"\n2,"3,400"\n3,"1,20"\n').checked("x", "number")
    assert checked.values.to_list() == [1200, 3400, None]


@pytest.mark.parametrize(
    "cell",
    [
        *("2016-09-01", "2016/9/1", "20160901", "Sep-2016", "Sep-16", "September 1st, 2016"),
        *("01SEP2016", "1-Sep-16", "09/2016", "201609", "01.09.2016", "42614"),
        *("2016-09-01T23:59:00-05:00", "2016-09-01 00:00:00"),
    ],
)
def test_dates_as_people_write_them(read, cell):
    assert column(read, [cell]).dates("x").tolist() == [datetime.date(2016, 9, 1)]


def test_day_and_month_are_never_guessed(read):
    with pytest.raises(InvalidInputError, match=r"row 2, column 'x'.*date_order"):
        column(read, ["03/04/2024"]).dates("x")
    assert str(column(read, ["03/04/2024"], date_order="dmy").dates("x")[0]) == "2024-04-03"
    assert str(column(read, ["03/04/2024", *["3/14/2024"] * 2]).dates("x")[0]) == "2024-03-04"
    assert column(read, ["13/04/2024", "4/13/2024"]).checked("x", "date").faults.count() == 2


@pytest.mark.parametrize("strays", [1, 5])
def test_stray_dates_do_not_set_the_order_of_a_tape(read, strays):
    cells = [f"{1 + n % 12}/1/2020" for n in range(1_200)] + ["13/1/2020"] * strays
    with pytest.raises(InvalidInputError, match=r"row 3, column 'x'.*date_order"):
        column(read, cells).dates("x")
    with pytest.raises(InvalidInputError, match=r"row 1,202, column 'x'.*not in the order"):
        column(read, cells, date_order="mdy").dates("x")


def test_faults_are_given_row_by_row_and_the_rest_is_kept(read):
    tape = read(
        "id,on,paid\nA,2024-01-31,Yes\n\nB,2024-02-30,no\nC,2024-03-01\nD,1,2,3\nE,,maybe\n"
        'F,2024-05-01,"FALSE"\n'
    )
    assert tape.row_numbers.tolist() == [2, 4, 5, 6, 7, 8]
    dates, paid = tape.checked("on", "date"), tape.checked("paid", "boolean")
    assert dates.faults.is_not_null().to_list() == [False, True, True, True, False, False]
    assert "pad_short_rows" in dates.faults[2]
    assert "quotes" in dates.faults[3]
    assert paid.values.to_list() == [1, 0, None, None, None, 0]
    assert tape.take(np.array([0, 5])).array("paid", "boolean").tolist() == [1, 0]


def test_a_bad_first_row_is_a_fault_and_not_a_row_of_units(read):
    tape = read("id,on,amount\nA,soon,lots\n" + "B,2024-01-31,5\n" * 3, ["id"])
    assert tape.checked("on", "date").faults.is_not_null().to_list() == [True, False, False, False]


def test_an_unquoted_comma_cannot_shift_values_into_an_empty_last_column(read):
    tape = read("a,b,c,d\n1,2,3,\n1,2,3,\n1,2,500,3,\n")
    with pytest.raises(InvalidInputError, match="row 4: the row has 5 cells"):
        tape.numbers("c")


@pytest.mark.parametrize("ids", [["SUM-1", "SUM-2"], ["Total", "Other", "Total"], ["Total x"] * 9])
def test_loans_that_only_look_like_totals_are_kept(read, ids):
    assert read("id,x\n" + "".join(f"{name},1\n" for name in ids)).texts("id").tolist() == ids


@pytest.mark.parametrize(
    "rows", ["Good,1\nAverage,2\n", "Good,1\nAverage,2\nPoor,3\nAverage,\n", "Pay,1\nCar Total,2\n"]
)
@pytest.mark.parametrize("foot", ["", "Total,9\n"])
def test_levels_that_only_look_like_summaries_are_kept(read, rows, foot):
    assert len(read(f"grade,x\n{rows}{foot}")) == rows.count("\n")


@pytest.mark.parametrize("group", [3, 199])
def test_subtotals_are_left_out_also_at_the_start_of_a_batch(read, monkeypatch, group):
    monkeypatch.setattr(delimited, "BATCH_CELLS", 1)
    body = "".join(f"7,{name},1\n" * group + f",{name} Total,{group}\n" for name in ("N", "S"))
    tape = read(f"id,branch,x\n{body},Grand Total,{2 * group}\n")
    assert tape.numbers("x").tolist() == [1] * 2 * group
    assert tape.left_out == {"subtotal row": 2, "totals row": 1}


@pytest.mark.parametrize(("last", "rows"), [(',"1,206.00",', 12), (",1200,", 13), ("M,1206,", 13)])
def test_a_last_row_of_sums_needs_no_label(read, last, rows):
    tape = read("id,amount,rate\n" + "L,100.5,7\n" * 12 + last)
    assert len(tape.numbers("amount")) == rows
    assert tape.left_out == ({"totals row": 1} if rows == 12 else {})


def test_control_characters_do_not_make_a_short_file_utf_16(read):
    tape = read("application_id,event,occurred_on\n\x1b[32mA-1\x1b[0m,funded,2024-01-02\n")
    assert tape.texts("event").tolist() == ["funded"]


def test_short_rows_are_padded_only_on_request(read):
    tape = read("a,b,c\n1,2,3\n4,5\n", pad_short_rows=True)
    np.testing.assert_array_equal(tape.numbers("c"), [3, np.nan])


def test_rows_keep_their_numbers_across_batches(read, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CELLS", 1)
    tape = read("a,b\n" + "".join(f"{n},{n if n > 450 else ''}\n" for n in range(2, 602)))
    assert tape.numbers("a").tolist() == tape.row_numbers.tolist() == list(range(2, 602))
    assert np.isnan(tape.numbers("b")).sum() == 449


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        ("a,b\n", "no rows"),
        ('a,b\n1,"2\n3,4\n', "Row 2 opens a quote"),
        ('a,b,c\n1,"x,2\n3,y,4\n5,z",6\n', "Row 2 opens a quote"),
        ("a,a\n1,2\n", "more than one column"),
        ("4711,Smith,52000\n4712,Jones,61000\n", r"'a'\. Its first row must name the columns\.$"),
        ('# export\n{"a": 1}\n', "Line 1 is not"),
        ('{"a": 1}\n{"a": 1, "a": 2}\n', "Line 2 is not"),
        ('{"a": ' + "[" * 100_000 + "\n", "Line 1 is not"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (zipped({"a.csv": CLEAN})[:-30], "cut short"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "member"),
        (zipped({"a.zip": zipped({"a.csv": CLEAN})}), "another archive"),
        (zipped({f"{n}.csv": "" for n in range(1_001)}), "at most 1,000 files"),
        (parquet()[:-9], "Parquet file is damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "workbook is damaged"),
        (b"%PDF-1.7", "not CSV"),
        ("a," * 5_001 + "\n1\n", "at most 5,000 columns"),
        ("a" * 2_000_001, "Line 1 has over"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(content).numbers("a")


def test_size_limits_apply_to_the_unpacked_file(read, monkeypatch, tmp_path):
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    large = b"a,b\n" + b"1,2\n" * 3_000
    for content in (large, gzip.compress(large), zipped({"a.csv": large})):
        with pytest.raises(InvalidInputError, match="at most 10,000 bytes"):
            read(content)
    sparse = write_workbook(tmp_path / "a.xlsx", {"S": [["a"], [1]]}, "A1:XFD1048576")
    with pytest.raises(InvalidInputError, match="A sheet spans"):
        read_tape(sparse)


def test_settings_choose_a_member_an_encoding_and_a_header(read):
    assert_clean(read(zipped({"x/a.csv": CLEAN, "b.csv": "no"}), member="a.csv"))
    assert read("a,b\n1,Łódź\n".encode("cp1250"), encoding="cp1250").texts("b") == "Łódź"
    assert read("p,q\na,b\nx,y\n", header_row=2).names == ["a", "b"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.text("ab\"',; é\n", max_size=8), st.integers(-(10**11), 10**11)),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([(",", ",", "."), (";", ".", ","), ("\t", " ", ","), ("|", "", ".")]),
)
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, style):
    separator, thousands, point = style
    path = tmp_path_factory.getbasetemp() / "written.csv"
    marks = str.maketrans({",": thousands, ".": point})
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(["text", "money"])
        writer.writerows([text, f"{cents / 100:,.2f}".translate(marks)] for text, cents in rows)
    tape = read_tape(path, expect=["text", "money"], settings=TapeSettings(decimal=point))
    assert tape.texts("text").tolist() == [text.strip() or None for text, _ in rows]
    assert tape.numbers("money").tolist() == [cents / 100 for _, cents in rows]
