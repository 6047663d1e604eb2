import datetime
import io
import zipfile

import pytest
from openpyxl import Workbook

from cotrain.config.data import Source
from cotrain.data.number_formats import shown_number
from cotrain.errors import UserError
from cotrain.tasks.sources import read_source

HEADER = ["Question", "Answer"]
ACCOUNTING = r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'


def book_of(*rows, number_format="General"):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.active["B2"].number_format = number_format
    return book


@pytest.fixture
def read(tmp_path):
    def read(book, edits=None):
        """`edits` change the XML into what other programs than openpyxl write."""
        book.save(saved := io.BytesIO())
        path = tmp_path / "data.xlsx"
        with zipfile.ZipFile(saved) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                content = old.read(name).decode().replace("<v />", "<v></v>")
                for before, after in (edits or {}).items():
                    content = content.replace(before, after)
                new.writestr(name, content)
        return read_source(Source(source=str(path)), tmp_path, check_answers=False)["train"]

    return read


def test_a_sheet_gives_the_problems_of_its_csv(read, read_rows):
    rows = [["My exam"], [], [None, *HEADER], [None, "Café,\n2 €?", "007"], [], [None, "b", "NA"]]
    assert read(book_of(*rows)) == read_rows('question,answer\n"Café,\n2 €?",007\nb,NA')


@pytest.mark.parametrize(
    ("number", "number_format", "shown"),
    [
        (7, "000", "007"),
        (1000, "#,##0", "1,000"),
        (-1234567.5, "#,##0.00", "-1,234,567.50"),
        (0.5, "0%", "50%"),
        (0.07, "0.0%", "7.0%"),
        (0.5, "# ?/?", "1/2"),
        (-4 / 3, r"#\ ??/??", "-1 1/3"),
        (1.5, "?/4", "6/4"),
        (2, "# ?/?", "2"),
        (0.1 + 0.2, "General", "0.3"),
        (-0.0, "General", "0"),
        (1e-7, "General", "0.0000001"),
        (1200.0, "@", "1200"),
        (1.5e-5, "0.00E+00", "1.50E-05"),
        (12.5, ACCOUNTING, "$12.50"),
        (-3, r"0.0\ [$€-407];[Red]\-0.0\ [$€-407]", "-3.0 €"),
        (5, '0" km; or so"', "5 km; or so"),
        (2.5, "0", None),
        (0.334, "# ?/?", None),
        (-5, ACCOUNTING, "-$5.00"),
        (0, ACCOUNTING, "$0.00"),
        (5000, "#,##0,", None),
        (5551234, "000-0000", None),
        (5, "[>3]0;0.0", None),
    ],
)
def test_number_formats(number, number_format, shown):
    assert shown_number(number, number_format) == shown


@pytest.mark.parametrize(
    ("value", "number_format", "answer"),
    [
        (7, "000", "007"),
        (0.5, "# ?/?", "1/2"),
        (True, "General", "TRUE"),
        (datetime.date(2024, 1, 2), r"yyyy\-mm\-dd", "2024-01-02"),
    ],
)
def test_an_answer_is_what_its_cell_shows(read, value, number_format, answer):
    [problem] = read(book_of(HEADER, ["a", value], number_format=number_format))
    assert problem.answer == answer


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        (datetime.date(2024, 1, 2), "d-mmm", "a date or time"),
        (datetime.time(3, 4), "h:mm", "a date or time"),
        ("=1+1", "General", "a formula without a saved result"),
        ("#N/A", "General", "a spreadsheet's error"),
        (2.5, "0", "its format 0 may show as another"),
        (12345678901234567890, "General", "cut to 15 digits"),
    ],
)
def test_a_doubtful_cell_is_named_only_if_it_is_used(read, value, number_format, cause):
    with pytest.raises(UserError, match=f"sheet 'Sheet', row 2: cell B2 holds .*{cause}"):
        read(book_of(HEADER, ["a", value], number_format=number_format))
    unused = book_of(["question", "notes", "answer"], ["a", value, 1], number_format=number_format)
    assert read(unused)[0].answer == "1"


def test_formulas_give_their_saved_results(read):
    book = book_of([*HEADER, "solution"], ["a", "=1-1", '=""'])
    results = {"1-1</f><v>": "1-1</f><v>0", '<c r="C2">': '<c r="C2" t="str">'}
    with pytest.raises(UserError, match="without a saved result"):  # XlsxWriter's stand-in
        read(book, results)
    [problem] = read(book, results | {'fullCalcOnLoad="1"': ""})
    assert (problem.answer, problem.solution) == ("0", None)


def test_a_wrongly_stated_size_loses_no_rows(read):
    assert len(read(book_of(HEADER, ["a", 1], ["b", 2]), {'ref="A1:B3"': 'ref="A1:A2"'})) == 2


def test_one_visible_sheet_must_hold_the_table(read):
    book = book_of(HEADER, ["a", 1])
    book.create_sheet("Notes", 0).append(["Written by", "me"])
    assert len(read(book)) == 1
    copy = book.copy_worksheet(book["Sheet"])
    with pytest.raises(UserError, match=r"several sheets hold a table \(Sheet, Sheet Copy\)"):
        read(book)
    copy.sheet_state = "hidden"
    assert len(read(book)) == 1


def test_numbered_choices_are_as_doubtful_as_in_csv(read):
    with pytest.raises(UserError, match="row 2"):
        read(book_of(["question", "choices", "answer"], ["a", '["x", "y", "z"]', 1]))


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"</sheetData>": ""}, "a workbook that is damaged"),
        ({'<row r="2"': '<row r="2000000000"'}, "more than 1,048,576 rows"),
    ],
)
def test_damaged_workbooks(read, edits, message):
    with pytest.raises(UserError, match=message):
        read(book_of(HEADER, ["a", 1]), edits)
