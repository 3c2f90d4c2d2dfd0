"""Small files to read, written without the libraries that read them."""

import zipfile
from xml.sax.saxutils import escape

_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006/relationships"


def _cell(place, value):
    if value is None:
        return ""
    if isinstance(value, int | float):
        return f'<c r="{place}"><v>{value}</v></c>'
    if value.startswith("#"):
        return f'<c r="{place}" t="e"><v>{value}</v></c>'
    return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'


def write_workbook(path, sheets, extent="A1:Z999"):
    numbered = list(enumerate(sheets, 1))

    def links(pairs):
        items = "".join(
            f'<Relationship Id="r{n}" Type="{_OFFICE}/{kind}" Target="{target}"/>'
            for n, (kind, target) in enumerate(pairs, 1)
        )
        return f'<Relationships xmlns="{_PACKAGE}">{items}</Relationships>'

    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", links([("officeDocument", "xl/workbook.xml")]))
        listed = "".join(
            f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>' for n, name in numbered
        )
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{_MAIN}" xmlns:r="{_OFFICE}"><sheets>{listed}</sheets></workbook>',
        )
        parts = [("worksheet", f"worksheets/sheet{n}.xml") for n, _ in numbered]
        book.writestr("xl/_rels/workbook.xml.rels", links(parts))
        for n, name in numbered:
            rows = "".join(
                f'<row r="{r}">'
                + "".join(_cell(f"{chr(65 + c)}{r}", value) for c, value in enumerate(row))
                + "</row>"
                for r, row in enumerate(sheets[name], 1)
            )
            book.writestr(
                f"xl/worksheets/sheet{n}.xml",
                f'<worksheet xmlns="{_MAIN}"><dimension ref="{extent}"/>'
                f"<sheetData>{rows}</sheetData></worksheet>",
            )
    return path


def filing(records):
    """ABS-EE XML. A list of values repeats its element."""
    assets = "".join(
        "<assets>"
        + "".join(
            f"<{name}>{value}</{name}>"
            for name, values in record.items()
            for value in (values if isinstance(values, list) else [values])
        )
        + "</assets>\n"
        for record in records
    )
    space = "http://www.sec.gov/edgar/document/absee/autoloan/assetdata"
    return f'<?xml version="1.0"?>\n<assetData xmlns="{space}">\n{assets}</assetData>\n'
