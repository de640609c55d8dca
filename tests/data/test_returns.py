import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from msbench.data._reader import grids
from msbench.data.returns import read_history, read_returns, read_series
from msbench.errors import InputError
from tests.data.noted import by_code, logged_warnings

# Each file holds closes of 1000, 1010 and 990 on 13, 14 and 15 January 2020.
VENDORS = {
    "yahoo": "Date,Open,High,Low,Close,Adj Close,Volume\n2020-01-13,1,9,1,7,1000,500\n"
    "2020-01-14,1,9,1,8,1010,600\n2020-01-15,1,9,1,6,990,700\n"
    "2020-01-16,null,null,null,null,null,null\n",
    "yfinance": "Price,Close,High,Low,Open,Volume\nTicker,X,X,X,X,X\nDate,,,,,\n"
    "2020-01-13,1000,1,1,1,500\n2020-01-14,1010,1,1,1,600\n2020-01-15,990,1,1,1,700\n",
    "yfinance-history": "Date,Open,Close,Volume,Dividends,Stock Splits\n"
    "2020-01-13 00:00:00+09:00,1,1000,500,0,0\n2020-01-14 00:00:00+09:00,1,1010,600,0,0\n"
    "2020-01-15 00:00:00+09:00,1,990,700,0,0\n",
    "investing": '\ufeff"Date","Price","Open","Vol.","Change %"\n'
    '"01/15/2020","990.00","1.00","0.70K","-1.98%"\n"01/14/2020","1,010.00","1.00","0.60K","1%"\n'
    '"01/13/2020","1,000.00","1.00","","0.00%"\n',
    "investing-dutch": '"Datum","Laatste","Hoog","Vol.","+/- %"\n'
    '"15-01-2020","990,00","1,00","0,70K","-1,98%"\n"14-01-2020","1.010,00","1,00","0,60K","1%"\n'
    '"13-01-2020","1.000,00","1,00","0,50K","0,00%"\n',
    "nasdaq": "Date, Close/Last, Volume, Open\r\n01/15/2020, $990, 700, $1\r\n"
    "01/14/2020, $1010, 600, $1\r\n01/13/2020, $1000, 500, $1\r\n",
    "danish": "Dato;Åbning;Høj;Luk;Omsætning\n2020-01-15;1,5;2,5;990,0;700\n"
    "2020-01-14;1,5;2,5;1010;600\n2020-01-13;1,5;2,5;1000;I/T\n".encode("latin-1"),
    "excel-unicode": "Date\tClose\tVolume\r\n13-Jan-20\t1000\t500\r\n14-Jan-20\t1010\t600\r\n"
    "15-Jan-20\t990\t700\r\n".encode("utf-16"),
    "r": '"X.Open","X.Close","X.Volume","X.Adjusted"\n"2020-01-13",1,7,500,1000\n'
    '"2020-01-14",1,8,600,1010\n"2020-01-15",1,6,700,990\n',
    "crsp": "PERMNO,date,TICKER,PRC,VOL,RET\n10001,20200114,X,5,600,0.01\n"
    "10001,20200115,X,9,700,-0.019801980198\n",
    "titles-and-total": "My prices, for Q1\nAs of,2020-02-01\n\n,Date,Close,Volume\n,,USD,-\n"
    "0,13.01.2020,1000,500\n\n1,14.01.2020,1010,600\n2,15.01.2020,990,700\n,Total,3000,1800\n"
    "Source: us, and others\n",
    "unix-times": "timestamp,close,volume\n1578873600000,1000,500\n1578960000000,1010,600\n"
    "1579046400000,990,700\n",
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="prices.csv"):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame):
            content = content.to_csv()
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def prices():
    steps = np.random.default_rng(0).normal(0, 0.01, (120, 4))
    dates = pd.bdate_range("2020-01-01", periods=120, name="date")
    return pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates, ["7203", "LOW", "NA", "NAV"])


def check(returns, prices):
    expected = np.log(prices).diff().iloc[1:]
    assert list(returns) == list(expected)
    assert list(returns.index) == list(expected.index)
    assert_allclose(returns, expected, atol=1e-12)


def long_form(prices):
    long = prices.rename_axis(columns="Symbol").stack().rename("Close").reset_index()
    return long.assign(Volume=1000, Exchange="NYSE").set_index("date")


@pytest.mark.parametrize("vendor", VENDORS)
def test_vendor_layouts(vendor, save):
    history = read_history(save(VENDORS[vendor]))
    assert list(history.returns.index.strftime("%F")) == ["2020-01-14", "2020-01-15"]
    assert_allclose(history.returns, np.log([[1.01], [990 / 1010]]))
    assert_allclose(history.volume, [[600], [700]])


LAYOUTS = {
    "wide": lambda p: p,
    "newest first": lambda p: p[::-1],
    "long, shuffled": lambda p: long_form(p).sample(frac=1, random_state=0),
    "dates across": lambda p: p.T,
    "field, then asset": lambda p: pd.concat({"Open": p + 1, "Close": p, "Volume": p * 0}, axis=1),
    "asset, then field": lambda p: pd.concat({"Low": p - 1, "Close": p}, axis=1).swaplevel(axis=1),
    "year, month, day": lambda p: p.assign(
        Year=p.index.year, Month=p.index.month, Day=p.index.day
    ).to_csv(index=False),
    "with helper columns": lambda p: p.assign(month=p.index.month, state=p.index.month % 2),
    "two downloads joined": lambda p: p[:70].to_csv() + p[60:].to_csv(),
    "simple returns": lambda p: p.pct_change(),
    "percent": lambda p: 100 * p.pct_change(),
    "percent signs": lambda p: p.pct_change()[1:].map(lambda value: f"{value:.12%}"),
    "gross returns": lambda p: 1 + p.pct_change(),
    "gzip": lambda p: gzip.compress(p.to_csv().encode()),
    "parquet": lambda p: p.to_parquet(),
    "long parquet": lambda p: long_form(p).to_parquet(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_returns(layout, prices, save):
    check(read_returns(save(LAYOUTS[layout](prices))), prices)


def test_workbook_and_archive(prices, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Author"], "": ["me"]}).to_excel(book, sheet_name="Cover")
        prices.to_excel(book, sheet_name="Prices", startrow=2, startcol=1)
        prices[:50].to_excel(book, sheet_name="Early")
    check(read_returns(tmp_path / "book.xlsx"), prices)
    check(read_returns(tmp_path / "book.xlsx", table="early"), prices[:50])
    with zipfile.ZipFile(tmp_path / "prices.zip", "w") as archive:
        archive.writestr("prices.csv", prices.to_csv())
    check(read_returns(tmp_path / "prices.zip"), prices)


def test_files_by_asset_or_by_year(prices, save, tmp_path):
    paths = [save(prices[name].rename("Close").to_frame(), f"{name}.csv") for name in prices]
    check(read_returns(*paths), prices)
    check(read_returns(tmp_path), prices)
    check(read_returns(save(prices[60:], "b.csv"), save(prices[:60], "a.csv")), prices)


def test_series_with_dates_of_their_own(prices, save):
    prices.iloc[:7, 1] = np.nan
    blocks = [prices[name].dropna().reset_index() for name in prices]
    check(read_returns(save(pd.concat(blocks, axis=1).to_csv(index=False))), prices)


@pytest.mark.parametrize(
    "names", [["Low", "Mid", "High", "Value"], ["US Value", "EU Value", "Big Value", "High Yield"]]
)
def test_portfolios_named_like_fields(names, prices, save):
    prices.columns = names
    check(read_returns(save(prices)), prices)


def test_numbered_assets_and_crsp_midpoints(save):
    path = save("date,stock_id,prc\n20200113,1,10\n20200113,2,5\n20200114,1,-11\n20200114,2,6\n")
    assert_allclose(np.exp(read_returns(path)[["1", "2"]]), [[1.1, 1.2]])


def test_french_library(save):
    path = save(
        "Made from CRSP.\nMissing data are -99.99, or -999.\n\n  Value Weighted\n,Food ,Soda\n"
        "192607,   2.00, -99.99\n192608,  -3.00,   4.00\n192609,   5.00,  -6.00\n\n"
        "  Equal Weighted\n,Food ,Soda\n192607,  -7.00,   8.00\n192608,   9.00,  -2.00\n\n(c) Us\n"
    )
    history = read_history(path)
    assert_allclose(np.expm1(history.returns), [[0.02, np.nan], [-0.03, 0.04], [0.05, -0.06]])
    assert (history.periods_per_year, str(history.returns.index[0].date())) == (12, "1926-07-31")
    assert "several-tables" in by_code(history.notes)
    assert_allclose(np.expm1(read_returns(path, table=2)["Food"]), [-0.07, 0.09])


def test_a_file_without_header_and_fred_dots(save):
    assert len(read_returns(save("2020-01-13,1.5\n2020-01-14,1.6\n2020-01-15,1.7\n"))) == 2
    returns = read_returns(save("DATE,TED\n2020-01-13,0.5\n2020-01-14,.\n2020-01-15,0.6\n"))
    assert_allclose(returns["TED"], np.log([1.2]))


def test_volume_is_never_an_asset(prices, save):
    counts = np.random.default_rng(0).lognormal(13, 0.5, prices.shape).round()
    volume = pd.DataFrame(counts, prices.index, prices.columns)
    check(read_returns(save(prices.assign(Volume=5))), prices)
    check(read_returns(save(prices.assign(Stück=volume["LOW"]))), prices)
    history = read_history(save(prices), save(volume, "traded.csv"))
    check(history.returns, prices)
    assert_allclose(history.volume, volume[1:])


def test_dates_that_fit_both_orders_are_not_guessed(save):
    path = save("Date,A\n01/02/2020,10\n01/03/2020,11\n01/04/2020,12\n")
    with pytest.raises(InputError, match="date_order"):
        read_returns(path)
    assert read_returns(path, date_order="day-first").index[-1] == pd.Timestamp("2020-04-01")
    assert read_returns(path, date_order="month-first").index[-1] == pd.Timestamp("2020-01-04")


@pytest.mark.parametrize(("start", "form"), [("2019", "%y-%m-%d"), ("1955", "%d/%m/%y")])
def test_two_digit_years(start, form, prices, save):
    prices.index = pd.bdate_range(start, periods=len(prices), name="date")
    check(read_returns(save(prices.to_csv(date_format=form))), prices)


def test_returns_of_doubtful_scale_ask_for_units(prices, save):
    path = save(prices.pct_change() * 12)
    with pytest.raises(InputError, match="units"):
        read_returns(path)
    assert_allclose(np.expm1(read_returns(path, units="percent")), prices.pct_change()[1:] * 0.12)


def test_gross_returns_through_calm_and_storm(prices, save):
    simple = prices.pct_change()[1:].mul(np.resize([0.3] * 30 + [3] * 10, 119), axis=0)
    assert_allclose(read_returns(save(1 + simple)), np.log1p(simple), atol=1e-12)


def test_log_returns_and_span(prices, save):
    path = save(np.log(prices).diff())
    returns = read_returns(path, kind="log-returns", start="2020-02", end="2020-03")
    check(returns, prices["2020-01-31":"2020-03-31"])


def test_faults_outside_the_span_go_unmentioned(prices, save):
    prices.iloc[5:8, 0] = prices.iloc[100, 1] = -1
    history = read_history(save(prices), start="2020-02", end="2020-03")
    check(history.returns, prices["2020-01-31":"2020-03-31"])
    assert len(history.notes) == 1


def test_gaps_duplicates_and_negative_prices_are_named(save):
    history = read_history(
        save(
            "date,A,B\n2020-01-13,10,\n2020-01-14,-3,20\n2020-01-15,99,21\n2020-01-15,12,21\n"
            "2020-01-16,,22\n2020-01-17,15,23\n"
        )
    )
    assert_allclose(np.exp(history.returns["A"]), [1.2, np.nan, 1.25])
    notes = by_code(history.notes)
    assert "A 2020-01-14" in notes["impossible-prices"]
    assert "(2020-01-15)" in notes["conflicting-values"]
    assert "A (1)" in notes["gaps"]


def test_a_standing_price_counts_as_a_gap(prices, save):
    prices.iloc[70:72, 1] = np.nan
    prices.iloc[50:55, 0] = prices.iloc[49, 0]
    assert "7203 (5) and LOW (2)" in " ".join(read_history(save(prices)).notes)


def test_splits_and_late_listings_are_named_but_kept(prices, save, caplog):
    prices.iloc[80:, 1] /= 2
    prices.iloc[:30, 2] = np.nan
    check(read_returns(save(prices)), prices)
    assert f"LOW {prices.index[80]:%F}" in caplog.text
    assert f"NA ({prices.index[31]:%F})" in caplog.text
    assert logged_warnings(caplog) == ["suspected-splits", "listed-late"]


@pytest.mark.parametrize(("step", "per_year"), [("D", 365), ("B", 252), ("W", 52), ("MS", 12)])
def test_frequency(step, per_year, prices, save):
    prices.index = pd.date_range("2000", periods=len(prices), freq=step)
    assert read_history(save(prices)).periods_per_year == per_year


def test_months_stamped_differently_line_up(prices, save):
    first = prices[["LOW"]].set_axis(pd.date_range("2000", periods=120, freq="MS"))
    last = prices[["NAV"]].set_axis(pd.date_range("2000", periods=120, freq="ME"))
    assert read_returns(save(first, "a.csv"), save(last, "b.csv")).count().tolist() == [119, 119]


def test_a_monthly_beginning_is_left_out(prices, save):
    months = pd.date_range(end="2019-12-31", periods=20, freq="ME")
    prices.index = months.append(prices.index[:100])
    assert read_returns(save(prices)).index[0] == pd.Timestamp("2020-01-01")


def test_cutting_a_file_changes_no_earlier_return(prices, save):
    prices.iloc[40:55, 0] = np.nan
    whole = read_returns(save(prices))
    for rows in (35, 50, 57):
        assert read_returns(save(prices[:rows])).equals(whole[: rows - 1])


def test_series_keep_their_sign(save):
    oil = save("Date,Price\n2020-04-17,18.3\n2020-04-20,-37\n", "oil.csv")
    vix = save("DATE,OPEN,CLOSE\n2020-04-20,1,43.8\n", "vix.csv")
    series = read_series(oil, vix)
    assert list(series) == ["oil", "vix"]
    assert_allclose(series, [[18.3, np.nan], [-37, 43.8]])


BAD = {
    "": "is empty",
    "Date,A\n": "no table",
    "A,B\n1.5,2.5\n1.6,2.6\n": "no column of dates",
    "Date,A\n2020-01-13,1\n": "two dates",
    "Date,A\n2020-01-13,1\n2020-02-30,2\n2020-03-02,2\n": "'2020-02-30' in row 3",
    "Date,A\n2020-01-13,1,5\n2020-01-14,2\n": "row 2 has 3 cells",
    "Date;A\n2020-01-13;1.234\n2020-01-14;1.250\n": "decimal = .point.",
    "Date;A\n2020-01-13;1,5\n2020-01-14;1.6\n2020-01-15;1,7\n": "'1.6' in row 3",
    "Date,Open,High\n2020-01-13,1,2\n2020-01-14,1,2\n": "value_column",
    "Date,Ticker,x,y\n2020-01-13,A,1,2\n2020-01-13,B,1,2\n2020-01-14,A,1,2\n": "value_column",
    "Date,A\n"
    + "".join(f"2020-01-{d} {h}:00,{h}\n" for d in range(13, 18) for h in (9, 10)): "day",
    'Date,A\n2020-01-13,1\n2020-01-14,"2\n2020-01-15,3\n2020-01-16,4\n': "quotation mark in row 3",
    "Date,A\n" + "".join(f"2020-01-{d},{(-1) ** d * 150}\n" for d in range(13, 23)): "basis points",
    "<!DOCTYPE html>\n<html>Too many requests, sorry</html>": "not a table",
    gzip.compress(b"Date,A\n" * 99)[:-9]: "cannot be read",
    b"PK\x03\x04 broken": "cannot be read",
}


@pytest.mark.parametrize("content", BAD, ids=BAD.values())
def test_bad_files_name_the_cause(content, save):
    with pytest.raises(InputError, match=BAD[content]):
        read_returns(save(content))


def test_bars_and_spreads_are_not_taken_for_assets(prices, save):
    close, opening = prices["LOW"], prices["LOW"].shift().bfill()
    high, low = np.maximum(close, opening) + 0.2, np.minimum(close, opening) - 0.2
    path = save(pd.DataFrame({"Avaus": opening, "Ylin": high, "Alin": low, "Päätös": close}))
    check(read_returns(path), close.to_frame("prices"))
    check(read_returns(path, value_column="ylin"), high.to_frame("prices"))
    with pytest.raises(InputError, match="kind"):
        read_returns(save(prices - prices.mean()))


@pytest.mark.parametrize("arrange", [lambda p: p, lambda p: p.stack().rename("close").to_frame()])
def test_too_many_assets_are_refused_before_their_numbers_are_read(arrange, save):
    names = [f"S{number}" for number in range(grids.MAX_COLUMNS + 1)]
    prices = pd.DataFrame(1.5, pd.bdate_range("2020-01-13", periods=3, name="date"), names)
    with pytest.raises(InputError, match="limit of 50,000"):
        read_returns(save(arrange(prices.rename_axis(columns="ticker"))))


def test_a_file_of_labels_is_no_asset(prices, save):
    labels = save(pd.DataFrame({"state": np.arange(120) // 20 % 3}, prices.index), "truth.csv")
    check(read_returns(save(prices), labels), prices)
    with pytest.raises(InputError, match="seems to hold labels"):
        read_returns(labels)


def test_units_turn_neither_prices_nor_log_returns_into_simple_returns(prices, save):
    with pytest.raises(InputError, match="units is for returns"):
        read_returns(save(prices), units="percent")
    logs = np.log(prices).diff().iloc[1:, 0]
    other = save((100 * logs).to_frame("log return"), "other.csv")
    both = read_returns(save(prices), other, units="percent")
    check(both.iloc[:, :-1], prices)
    assert np.allclose(both.iloc[:, -1], logs, atol=1e-12)


def test_units_make_returns_of_a_rate_that_wanders(prices, save):
    rate = prices / prices.iloc[0] / 50
    assert np.allclose(read_returns(save(rate), units="percent"), np.log1p(rate / 100))


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 6000), ("MAX_CELLS", 500)])
@pytest.mark.parametrize("layout", ["wide", "gzip", "parquet"])
def test_size_limits(layout, limit, value, prices, save, monkeypatch):
    monkeypatch.setattr(grids, limit, value)
    with pytest.raises(InputError, match=f"limit of {value:,}"):
        read_returns(save(LAYOUTS[layout](prices)))


@pytest.mark.parametrize(
    ("name", "shape", "last"),
    [
        ("exports/danish.csv", (6924, 1), 91.95 / 94.8),
        ("exports/etfs.xlsx", (499, 5), 564.34 / 565.06),
        ("exports/french.csv", (1194, 49), 0.9927),
        ("exports/investing.csv", (4035, 1), 7623.99 / 7683.91),
        ("exports/investing_dutch.csv", (568, 1), 44.58 / 37.78),
        ("exports/nasdaq.csv", (2517, 1), 273.36 / 273.52),
        ("exports/yahoo.csv", (1221, 1), 20179.09 / 19674.77),
        ("exports/yfinance.csv", (2534, 1), 605.04 / 601.81),
        ("industries/daily_percent.csv.gz", (25982, 10), 1.007),
        ("macro/ecb_eurofxref_hist.csv.gz", (7141, 41), 1.0939 / 1.099),
        ("macro/crypto_2022.csv.gz", (365, 42), 16625.08 / 16547.5),
        ("sp500/long.csv.gz", (1258, 505), 68.06 / 68.45),
    ],
)
def test_real_files(name, shape, last, shared):
    returns = read_history(shared / "data" / name).returns
    assert returns.shape == shape
    assert np.exp(returns.iloc[-1, 0]) == pytest.approx(last, rel=1e-6)


def test_a_real_spread_is_read_only_as_told(shared):
    with pytest.raises(InputError, match="a spread"):
        read_returns(shared / "data/exports/fred.csv")
    returns = read_returns(shared / "data/exports/fred.csv", kind="prices")
    assert returns.shape == (8382, 1)
    assert np.exp(returns.iloc[-1, 0]) == pytest.approx(14 / 11)


def test_one_missing_month_is_named(tmp_path):
    months = pd.date_range("2020-01", periods=12, freq="ME", name="date").delete(5)
    pd.Series(100.0 + np.arange(11), months, name="A").to_csv(tmp_path / "monthly.csv")
    notes = by_code(read_history(tmp_path / "monthly.csv").warnings)
    assert "2020-05-31 to 2020-07-31" in notes["missing-rows"]


@pytest.mark.parametrize(
    ("third", "message"),
    [("01/01/2020", "'01/14/2020' in row 3.* not written like"), ("01/02/2020", "01 February")],
)
def test_dates_in_both_orders_are_named(third, message, save):
    with pytest.raises(InputError, match=message):
        read_returns(save(f"date,A\n13/01/2020,10\n01/14/2020,11\n{third},12\n"))
