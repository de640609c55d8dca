import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from msbench.data.rates import read_cash
from msbench.data.weights import read_weights
from msbench.errors import InputError

ASSETS = ["SPY", "BRK.B", "005930", "NA"]
HELD = [0.875, -0.25, 0.375, 0]


@pytest.fixture
def save(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "given.csv").write_bytes(text.encode(encoding))
        return tmp_path / "given.csv"

    return write


WEIGHTS = {
    "fractions": "asset,weight\nSPY,0.875\nBRK.B,-0.25\n005930,0.375\n",
    "percent": "asset,weight\nSPY,87.5\nBRK.B,-25\n005930,37.5\nNA,0\n",
    "retyped": "\ufeffAsset , Weight\r\n spy ,87.5%\r\nBRK-B,(25%)\r\n5930,37.5 %\r\n,\r\n",
    "decimal commas": "asset;weight\nSPY;87,500\nBRK.B;\u221225,000\n005930;37,500\n",
    "title and total": "My book\n\nasset,weight\nSPY,0.875\nBRK.B,-0.25\n005930,0.375\nTotal,1\n",
    "bare sum": "asset,weight\nSPY,0.875\nBRK.B,-0.25\n005930,0.375\n,1\n",
    "from pandas": ",0\nSPY,0.875\nBRK.B,-0.25\n005930,0.375\n",
    "German": "Titel;Gewicht\nSPY;87,5\nBRK.B;-25\n005930;37,5\nSumme;100\n",
    "no header": "SPY,0.875\nBRK.B,-0.25\n005930,0.375\n",
    "across": "SPY,BRK.B,005930\n0.875,-0.25,0.375\n",
    "holdings": "Name,Price,Weight (%),Side,Ticker\nFund,5,87.5,Long,SPY\nBerkshire,7,25,Short,"
    "BRK.B\nSamsung,9,37.5,Long,005930\nCash,1,0,,CASH\n",
}


@pytest.mark.parametrize("saved", WEIGHTS)
def test_weights_however_saved(saved, save):
    assert read_weights(save(WEIGHTS[saved]), ASSETS).to_dict() == dict(
        zip(ASSETS, HELD, strict=True)
    )


def test_weights_from_python_and_workbooks(tmp_path):
    given = pd.Series(HELD, ASSETS)
    frame = given.rename_axis("asset").reset_index(name="weight")
    frame.to_excel(tmp_path / "book.xlsx", index=False, startrow=2, startcol=1)
    for source in (given.to_dict(), given, frame, tmp_path / "book.xlsx"):
        assert read_weights(source, ASSETS).tolist() == HELD
    assert read_weights(None, ASSETS).tolist() == [0.25] * 4
    assert read_weights({7203: 0.6, 6758: 0.4}, ["6758", "7203"]).tolist() == [0.4, 0.6]


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("asset,weight\nSPY,1", [1, 0]),
        ("asset,weight\nSPY,0.3\nBRK.B,0.2", [0.3, 0.2]),
        ("asset,weight\nSPY,1\nBRK.B,-1", [1, -1]),
        ("asset,weight\nSPY,50\nBRK.B,-50", [0.5, -0.5]),
        ("asset,weight\nSPY,30\nBRK.B,20\nCash,50", [0.3, 0.2]),
        ("asset,weight (%)\nSPY,30\nBRK.B,20", [0.3, 0.2]),
        ("asset,weight (fraction)\nSPY,3\nBRK.B,2", [3, 2]),
    ],
)
def test_weights_are_not_rescaled(text, held, save):
    assert read_weights(save(text), ASSETS)[:2].tolist() == held


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("asset,weight\nSPY,0.5\nSPX,0.5", "row 3: unknown asset 'SPX'; did you mean 'SPY'"),
        ("asset,weight\nSPY,0.5\nspy,0.5", r"repeats SPY \(rows 2 and 3\)"),
        ("asset,weight\nSPY,3\nNA,2", "percent or fractions"),
        ("asset,weight\nSPY,60\nNA,0.4", "percent or fractions"),
        ("asset,weight (%)\nSPY,0.6\nNA,0.4", "percent or fractions"),
        ("asset,weight\nSPY,60%\nNA,0.4", "mixes percent and fractions"),
        ("asset,weight\nSPY,0.5\nBRK.B,\nNA,0.5", "BRK.B has no number"),
        ("asset,weight\nSPY,0.5\nNA,0.5\nBRK.B,", "BRK.B has no number"),
        ("asset,weight\nSPY,0.5\nNA,0.3\nBRK.B,tbd", "BRK.B has no number"),
        ("asset,weight\nBRK.B,tbd\nSPY,0.5\nNA,0.3", "BRK.B has no number"),
        ("asset,weight\nSPY,0\nNA,0", "no asset a weight"),
        ("asset,shares\nSPY,60\nNA,40", "one named weight"),
        ("asset,shares,price\nSPY,5,400\nNA,9,70", "one named weight"),
    ],
)
def test_bad_weights_name_the_cause(text, cause, save):
    with pytest.raises(InputError, match=cause):
        read_weights(save(text), ASSETS)


DAYS = pd.bdate_range("2023-01-02", periods=200, name="date")
RATE = pd.Series(np.linspace(3.125, 5.115, 200).round(3), DAYS, name="rate")


def accrued(yearly, dates):
    earned = [0.0]
    for before, today in itertools.pairwise(dates):
        earned.append((1 + yearly[:before].iloc[-1]) ** ((today - before).days / 365.25) - 1)
    return earned


@pytest.mark.parametrize(
    "text",
    [
        RATE.to_csv(),
        (RATE / 100).to_csv(),
        RATE.rename("DTB3")[::-1].to_csv(sep=";", decimal=",", float_format="%.3f"),
        RATE.map("{}%".format).to_csv(date_format="%d/%m/%Y"),
        pd.DataFrame({"Open": RATE + 1, "Close": RATE, "Volume": 0}).to_csv(),
    ],
    ids=["percent", "fractions", "decimal commas", "signs", "bars"],
)
def test_a_yearly_rate_accrues_from_the_day_before(text, save):
    dates = DAYS[5::3]
    assert_allclose(read_cash(save(text), dates), accrued(RATE / 100, dates), rtol=1e-9)


def test_returns_of_cash_compound_between_the_dates():
    daily = (RATE / 252).rename("return")
    for given in (daily, daily / 100):
        weekly = read_cash(given, DAYS[4::5])
        assert weekly.iloc[1] == pytest.approx((1 + daily[5:10] / 100).prod() - 1)
    factors = pd.DataFrame({"Mkt-RF": 0.5, "RF": daily.round(3)})
    assert_allclose(read_cash(factors, DAYS)[1:], factors["RF"][1:] / 100)


def test_a_months_figure_is_not_known_on_its_first_day():
    months = pd.date_range("2022-11", periods=12, freq="MS")
    rate = pd.Series(np.arange(3.0, 15), months, name="TB3MS")
    known = rate.set_axis(months + pd.offsets.MonthEnd(0)) / 100
    assert_allclose(read_cash(rate, DAYS), accrued(known, DAYS))
    monthly = (rate / 12).rename("return")
    assert_allclose(read_cash(monthly, DAYS), accrued((1 + known / 12) ** 12 - 1, DAYS))
    last_days = pd.date_range("2022-12", periods=9, freq="BME")
    assert_allclose(read_cash(monthly, last_days)[1:], monthly[2:10] / 100)


def test_rates_that_do_not_cover_the_dates():
    with pytest.raises(InputError, match="starts on 2023-03-13"):
        read_cash(RATE[50:], DAYS)
    notes = []
    assert read_cash(RATE[2:], DAYS, notes=notes).iloc[2] == 0
    assert notes[-1].code == "no-rate"
    early = read_cash(RATE[:100], DAYS, notes=notes)
    assert early[:101].equals(read_cash(RATE, DAYS)[:101])
    assert (notes[-1].code, notes[-1].severity) == ("stale-rate", "warning")


def test_doubtful_rates_name_their_readings():
    doubtful = pd.Series(0.02, DAYS, name="cash")
    with pytest.raises(InputError, match=r"yearly-percent.*yearly-decimal.*period-percent"):
        read_cash(doubtful, DAYS)
    assert_allclose(read_cash(doubtful, DAYS, units="period-percent")[1:], 0.0002)
    with pytest.raises(InputError, match="prices will not do"):
        read_cash(RATE + 88, DAYS)
    with pytest.raises(InputError, match="several series"):
        read_cash(pd.DataFrame({"DTB3": RATE, "DGS10": RATE + 1}), DAYS)


def test_an_index_of_cash_is_no_rate():
    dates = pd.bdate_range("2023", periods=200)
    with pytest.raises(InputError, match="prices will not do"):
        read_cash(pd.Series(1.05 * 1.0002 ** np.arange(200), dates), dates)


def test_real_bill_rates(shared):
    dates = pd.bdate_range("1990", "2020")
    bills = read_cash(shared / "data/indices/tbill13w_percent.csv.gz", dates)
    french = read_cash(shared / "data/panels/factors_returns.csv.gz", dates)
    assert (1 + bills).prod() == pytest.approx((1 + french).prod(), rel=0.03)
