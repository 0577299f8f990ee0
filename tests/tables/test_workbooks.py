"""Merged cells, formulas and stray cells."""

import zipfile
from contextlib import contextmanager

import pytest
import xlsxwriter

from woodlot import WoodlotError, read_table
from woodlot.tables import read_cells

ODS = """<office:document-content xmlns:office="{0}office:1.0" xmlns:table="{0}table:1.0"
xmlns:text="{0}text:1.0"><office:body><office:spreadsheet><table:table table:name="s">{1}
</table:table></office:spreadsheet></office:body></office:document-content>"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book"


@contextmanager
def sheet_of(path, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        yield sheet


def text_cell(text, attributes=""):
    start = f'<table:table-cell office:value-type="string" {attributes}>'
    return f"{start}<text:p>{text}</text:p></table:table-cell>"


def write_ods(path, *rows, n_empty=0):
    xml = [f"<table:table-row>{''.join(cells)}</table:table-row>" for cells in rows]
    gap = f'<table:table-row table:number-rows-repeated="{n_empty}"><table:table-cell/>'
    xml.insert(-1, f"{gap}</table:table-row>" * bool(n_empty))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        namespace = "urn:oasis:names:tc:opendocument:xmlns:"
        archive.writestr("content.xml", ODS.format(namespace, "".join(xml)))


def test_merged_cells_fill_their_region_but_titles_and_notes_do_not(path):
    rows = [[], [], [None, "plan", "actual"], [None, 1, 2], [None, 3, 4], [None], [None, 6, 7]]
    with sheet_of(path, rows) as sheet:
        sheet.merge_range("A1:C1", "Report")
        sheet.merge_range("A2:A3", "shop")
        sheet.merge_range("B2:C2", "Sales")
        sheet.merge_range("A4:A5", "East")
        sheet.merge_range("A6:A7", "West")
        sheet.merge_range("B6:C6", 5)
        sheet.merge_range("A8:B8", "Total")
        sheet.write("C8", 18)
        sheet.merge_range("A9:C10", "Source: our own books")

    assert read_table(path).to_dict(as_series=False) == {
        "shop": ["East", "East", "West", "West"],
        "plan": [1, 3, 5, 6],
        "actual": [2, 4, 5, 7],
    }


def test_a_column_that_is_merged_to_be_wide_is_one_column(path):
    with sheet_of(path, [[None, None, "n"], [None, None, 1], [None, None, 2]]) as sheet:
        for row, text in enumerate(["name", "Ann", "Bob"]):
            sheet.merge_range(row, 0, row, 1, text)

    assert read_table(path).to_dicts() == [{"name": "Ann", "n": 1}, {"name": "Bob", "n": 2}]


def test_a_row_whose_only_value_is_merged_is_a_row(path):
    with sheet_of(path, [["shop", "n"], [None, 1], [], [], ["West", 2]]) as sheet:
        sheet.merge_range("A2:A3", "East")

    assert read_table(path).rows() == [("East", 1), ("East", None), ("West", 2)]


def test_a_row_that_is_merged_to_be_tall_is_one_row(path):
    with sheet_of(path, [["name", "n"], [], [], ["Bob", 2]]) as sheet:
        sheet.merge_range("A2:A3", "Ann")
        sheet.merge_range("B2:B3", 1)

    assert read_table(path).rows() == [("Ann", 1), ("Bob", 2)]


@pytest.mark.parametrize("placeholder", ["", 0])
def test_a_formula_without_a_stored_value_is_empty_and_told(path, notices, placeholder):
    with sheet_of(path, [["n", "twice"], [1], [2]]) as sheet:
        sheet.write_formula("B2", "=2*A2", value=placeholder)
        sheet.write_formula("B3", "=2*A3", value=placeholder)

    assert read_cells(path).rows() == [("1", None), ("2", None)]
    assert "2 formulas with no stored value as empty (first in B2)" in notices[0]


def test_a_formula_may_give_zero(path, notices):
    with sheet_of(path, [["n", "twice"], [0], [2]]) as sheet:
        sheet.write_formula("B2", "=2*A2", value=0)
        sheet.write_formula("B3", "=2*A3", value=4)

    assert read_table(path).rows() == [(0, 0), (2, 4)]
    assert notices == []


@pytest.mark.parametrize("far", ["XFD3000", "AT1000000"])
def test_one_far_cell_is_refused_before_the_sheet_is_loaded(path, far):
    with sheet_of(path, [["a", "b"], [1, 2]]) as sheet:
        sheet.write(far, "x")

    with pytest.raises(WoodlotError, match=f"to {far}, which is past the limit"):
        read_table(path)


def test_a_far_style_or_a_far_cell_of_another_sheet_does_no_harm(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("data")
        sheet.write_column("A1", ["a", 1, 2])
        sheet.write_blank("XFD100000", None, book.add_format({"bold": True}))
        book.add_worksheet().write("XFD100000", "x")

    assert read_table(path, sheet="data")["a"].to_list() == [1, 2]


def test_opendocument_has_the_same_rules(path, notices):
    header = [text_cell("shop"), text_cell("item"), text_cell("n")]
    formula = '<table:table-cell table:formula="of:=1+1"/>'
    first = [text_cell("East", 'table:number-rows-spanned="2"'), text_cell("tea"), formula]
    write_ods(path, header, first, ["<table:covered-table-cell/>", text_cell("jam"), text_cell(3)])

    assert read_table(path).rows() == [("East", "tea", None), ("East", "jam", 3)]
    assert "first in C2" in notices[0]

    far = ['<table:table-cell table:number-columns-repeated="40"/>', text_cell("x")]
    write_ods(path, header, far, n_empty=1_000_000)
    with pytest.raises(WoodlotError, match="to AO1000002"):
        read_table(path)
