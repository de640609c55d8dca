import csv
import io

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from bench.made_up import study
from msbench._tables import text_table
from msbench.analysis import format_table, write_table
from msbench.errors import InputError

LABELS = ["=1+1", "<b>x</b> & `y`", "[a](b) *c* _d_ e_f | \\", "50% #1 {$x^2$} ~"]
TABLE = pd.DataFrame({"@mean": [-0.5, 1, 2, None]}, pd.Index(LABELS, name="algorithm"))


def test_csv_holds_no_formula_and_keeps_numbers():
    rows = list(csv.reader(io.StringIO(format_table(TABLE, "csv"))))
    assert rows[:2] == [["algorithm", "'@mean"], ["'=1+1", "-0.5"]]
    assert [row[0] for row in rows[2:]] == LABELS[1:]


def test_markdown_renders_as_the_labels():
    tokens = MarkdownIt().enable("table").parse(format_table(TABLE, "markdown"))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    assert ["".join(part.content for part in cell) for cell in cells[2::2]] == LABELS


def test_latex_escapes_its_specials():
    lines = [" ".join(line.split()) for line in format_table(TABLE, "latex").splitlines()]
    assert lines[0] == r"\begin{tabular}{lr}"
    assert lines[5:8] == [
        r"\textless{}b\textgreater{}x\textless{}/b\textgreater{} \& "
        r"\textasciigrave{}y\textasciigrave{} & 1 \\",
        r"{[}a{]}(b) {*}c{*} \_d\_ e\_f \textbar{} \textbackslash{} & 2 \\",
        r"50\% \#1 \{\$x\textasciicircum{}2\$\} \textasciitilde{} & \\",
    ]


def test_a_message_of_several_lines_stays_in_its_row():
    assert len(format_table(pd.DataFrame({"message": ["a\n\n# b"]})).splitlines()) == 3


def test_lazy_results_are_written_by_suffix(tmp_path):
    cube = study(3, ["a", "b"], {"dims": [1, 2]}).chunk()
    table = pd.read_csv(write_table(cube.msbench.summary(), tmp_path / "cells.csv"))
    assert table["mean"].tolist() == pytest.approx(cube["ari"].mean("seed").values.ravel())
    assert "| b " in format_table(cube.msbench.winners(by=()))
    with pytest.raises(InputError, match=r"\.tex"):
        write_table(table, tmp_path / "cells.docx")


def test_text_aligns_numbers_to_the_right_and_words_to_the_left():
    frame = pd.DataFrame({"share": [0.256, None], "sd": ["1 (2)", "-"]}, index=["calm", "a"])
    assert text_table(frame, {"share": ".1%"}).splitlines() == [
        "      share  sd",
        "calm  25.6%  1 (2)",
        "a         -  -",
    ]
    assert text_table(frame, all_numeric=True).splitlines()[2] == "a         -      -"
