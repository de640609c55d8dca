import logging

import pytest

from msbench.data.labels import read_groups
from msbench.errors import InputError

ASSETS = ["AAPL", "BRK.B", "NA", "0700"]


@pytest.fixture
def read(tmp_path):
    def run(text, column=None):
        (path := tmp_path / "groups.csv").write_text(text)
        return read_groups(path, ASSETS, column)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "ticker,sector\nAAPL,Tech\nBRK.B,Finance\nNA,Finance\n0700,Tech\nMSFT,Tech\n",
        "AAPL,Tech\nBRK.B,Finance\nNA,Finance\n0700,Tech\n",
        "kind;symbol\nTech;aapl\nFinance;BRK-B\nfinance ;NA\nTech;0700\nTech;AAPL\n",
        "Symbol,Name,GICS Sector\nAAPL,a,Tech\nBRK/B,b,Finance\nNA,c,Finance\n0700,d,Tech\n",
    ],
    ids=["plain", "no header", "typed", "wide"],
)
def test_files_as_people_write_them_give_the_same_groups(read, text):
    assert read(text).to_dict() == dict(
        zip(ASSETS, ["Tech", "Finance", "Finance", "Tech"], strict=True)
    )


def test_assets_without_a_group_are_named(read, caplog):
    with caplog.at_level(logging.INFO, "msbench"):
        groups = read("asset,one,two\nAAPL,x,1\nNA,y,\n0700,y,2\n", "Two")
    assert groups.dropna().to_dict() == {"AAPL": "1", "0700": "2"}
    assert [record.code for record in caplog.records] == ["no-group"]
    assert "BRK.B and NA" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "name,sector\nApple,Tech\nTencent,Tech\n",
            "match no asset.*Apple and Tencent.*AAPL, BRK.B",
        ),
        ("asset,sector\nAAPL,Tech\nAAPL,Retail\n", "puts AAPL in several groups: Retail and Tech"),
        ("asset,one,two\nAAPL,x,y\n", "one and two. Name one with group_column"),
        ("asset\nAAPL\n0700\n", "has one column"),
    ],
)
def test_bad_files_get_a_message_that_names_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
