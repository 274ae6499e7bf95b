"""Names from a user's file never turn into formulas or markup."""

from running import run, write_table

from proxflow.report import write_report

FORMULA, SCRIPT = "=cmd()", "<script>alert(1)</script>"


def test_column_names_stay_text_in_tables_and_in_the_report(tmp_path):
    first, second = [i % 7 for i in range(60)], [i % 5 for i in range(60)]
    y = [a - b for a, b in zip(first, second, strict=True)]
    path = write_table(tmp_path / "data.csv", {FORMULA: first, SCRIPT: second, "y": y})
    result = run(tmp_path, {"data": {"path": path, "target": "y"}})
    assert {f"'{FORMULA}", SCRIPT} <= set(result.coefficients)
    for table in result.folder.glob("*.csv"):
        assert all(FORMULA not in row.values() for row in result.table(table.name)), table.name
    write_report(result.folder)
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in page
    assert SCRIPT not in page
