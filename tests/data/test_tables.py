import csv

import numpy as np
import pandas as pd
import pytest

from msbench.data.tables import read_table, write_csv
from msbench.errors import InputError

FUND = """Some Bond Fund
Holdings as of,"Dec 30, 2022"
Shares,"753,450.00"
\xa0
Id,Name,Region,Value,Coupon (%),Maturity
007,"Müller, AG",NA,"1,234.50",4.5%,"Feb 01, 2046"
008,CASH,-,(20.00),-,-
009,TOTAL,EU,"2,000,000.00",3%,"Mar 25, 2030"
\xa0
"Read the prospectus, carefully."
Not advice, an offer, or a promise.
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_fund_file(encoding, tmp_path):
    (tmp_path / "fund.csv").write_bytes(FUND.encode(encoding))
    expected = {
        "Id": ["007", "008", "009"],
        "Name": ["Müller, AG", "CASH", "TOTAL"],
        "Region": ["NA", np.nan, "EU"],
        "Value": [1234.5, -20, 2e6],
        "Coupon (%)": [4.5, np.nan, 3],
        "Maturity": pd.to_datetime(["2046-02-01", None, "2030-03-25"]).as_unit("us"),
    }
    pd.testing.assert_frame_equal(read_table(tmp_path / "fund.csv"), pd.DataFrame(expected))


@pytest.mark.parametrize("first", [0xC0, 0x410, 0x3041, 0x4E00, 0x7EDE, 0xAC00, 0x1F600])
def test_valid_utf8_is_read_as_such_however_odd(first, tmp_path):
    rng = np.random.default_rng(first)
    for _ in range(5):
        name = "".join(chr(first + step) for step in rng.integers(60, size=4))
        (tmp_path / "t.csv").write_bytes(f"ticker,sector\nA,{name}\nB,{name}\nC,x\n".encode())
        assert read_table(tmp_path / "t.csv")["sector"].tolist() == [name, name, "x"]


def test_text_only_table_and_verbatim_columns(tmp_path):
    path = tmp_path / "groups.csv"
    path.write_text("Sectors\n\nticker;sector\nA;Health, care\nB;Energy\nC;Energy\n")
    assert read_table(path).to_dict("list") == {
        "ticker": ["A", "B", "C"],
        "sector": ["Health, care", "Energy", "Energy"],
    }
    path.write_text("ticker,since\n7203,01/02/2020\n1.10,01/03/2020\n")
    assert read_table(path, text=True)["ticker"].tolist() == ["7203", "1.10"]
    with pytest.raises(InputError, match="date_order"):
        read_table(path, text=["ticker"])


def test_a_stray_word_among_numbers_is_named(tmp_path, caplog):
    rows = [f"b{i},{'about 3' if i == 5 else i}" for i in range(30)]
    (tmp_path / "t.csv").write_text("\n".join(["name,size", *rows]))
    assert read_table(tmp_path / "t.csv")["size"].isna().sum() == 1
    assert "'about 3' in row 7" in caplog.text


def test_written_text_stays_text_and_reads_back(tmp_path):
    names = ["=1+1", "@x", "-y", "+z", "a\r=b"]
    frame = pd.DataFrame({"=h": [-1.5] * 5, "c": pd.Categorical(names)}, pd.Index(names, name="n"))
    write_csv(frame, tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[:2] == [["n", "'=h", "c"], ["'=1+1", "-1.5", "'=1+1"]]
    assert [row[0] for row in rows[2:]] == ["'@x", "'-y", "'+z", "a\n=b"]
    assert read_table(tmp_path / "out.csv")["n"].tolist()[:4] == names[:4]


def test_real_fund_files(shared):
    bonds = read_table(shared / "data/bonds/lqd_early_2026.csv")
    assert bonds.shape == (3004, 27)
    assert bonds.loc[1, "Market Value"] == 71_246_274.07
    assert bonds.loc[1, "Maturity"] == pd.Timestamp("2046-02-01")
    stocks = read_table(shared / "data/exports/ishares_preamble.csv")
    assert stocks["Weight (%)"].sum() == pytest.approx(100, abs=0.2)
