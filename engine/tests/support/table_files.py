"""Writing small tables to files."""

import openpyxl


def write(tmp_path, content, name="loans.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def sheet(tmp_path, rows, formatted=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in formatted:
        book.active[cell].number_format = "0.00"
    book.save(tmp_path / "loans.xlsx")
    return tmp_path / "loans.xlsx"


def column(tmp_path, values):
    return write(tmp_path, "a\ty\n" + "".join(f"{value}\t{i % 2}\n" for i, value in enumerate(values)))
