"""Made-up numbers in the layouts of real exports, and other files of the same kinds."""

import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from msbench.data._reader.vetoes import are_bars
from msbench.data.returns import read_history, read_returns, read_series
from msbench.data.returns.conversion import kind_of_series
from msbench.data.tables import read_table
from msbench.errors import InputError
from msbench.workflows import _inputs
from tests.data.noted import by_code

EXPORTS = Path(__file__).with_name("exports")


def log_returns(prices):
    return np.log(prices).diff().iloc[1:]


def plain(name, **options):
    return pd.read_csv(EXPORTS / name, **options)


def binance():
    close = plain("binance_two_units.csv")["close"].rename("binance_two_units")
    return log_returns(close.set_axis(pd.date_range("2024-06-01", periods=400)).to_frame())


def compustat():
    rows = plain("compustat_split.csv", parse_dates=["datadate"]).eval("p = prccd / ajexdi * trfd")
    return log_returns(rows.pivot(index="datadate", columns="tic", values="p"))


def crsp():
    rows = plain("crsp_price_and_return.csv", parse_dates=["date"], dtype={"PERMNO": str})
    return np.log1p(rows.pivot(index="date", columns="PERMNO", values="RETX"))[1:]


def tokyo():
    rows = plain("epoch_tokyo.csv")
    dates = pd.to_datetime(rows["time"] + 9 * 3600, unit="s")
    return log_returns(rows["close"].set_axis(dates).to_frame("epoch_tokyo"))


def total_return():
    levels = plain("total_return.csv", index_col=0, parse_dates=True)
    return log_returns(levels.set_axis(["SPX", "NDX", "Agg"], axis=1))


def yahoo():
    close = plain("yahoo_web.tsv", sep="\t", index_col=0, parse_dates=True).iloc[::-1, 4].dropna()
    return log_returns(close.to_frame("yahoo_web"))


WORKED_OUT = {
    "binance_two_units.csv": binance,
    "compustat_split.csv": compustat,
    "crsp_price_and_return.csv": crsp,
    "epoch_tokyo.csv": tokyo,
    "total_return.csv": total_return,
    "yahoo_web.tsv": yahoo,
}
NAMES = sorted(
    path.name
    for path in EXPORTS.glob("[!.]*")
    if "expected" not in path.name and "fred" not in path.name
)


def check(returns, expected):
    assert list(returns) == list(expected)
    assert list(returns.index) == list(expected.index)
    assert_allclose(returns, expected, atol=1e-9)


@pytest.fixture
def discovered(cli, monkeypatch, tmp_path):
    """Run `discover`, and return the returns that it was given."""
    books = []

    def spy(*paths, **options):
        books.append(read_history(*paths, **options))
        return books[-1]

    def run(*arguments):
        quick = ("--states", "1", "--no-checks", "--no-report", "--out", tmp_path / "out")
        result = cli("discover", *arguments, *quick)
        assert result.code == 0, result.err
        return books[-1].returns

    monkeypatch.setattr(_inputs, "read_history", spy)
    return run


@pytest.mark.parametrize("name", NAMES)
def test_exports_need_no_options(name, discovered):
    if name in WORKED_OUT:
        expected = WORKED_OUT[name]()
    else:
        expected = plain(f"{Path(name).stem}.expected.csv", index_col=0, parse_dates=True)
    check(discovered(EXPORTS / name), expected)


def test_a_yield_is_no_price(cli, tmp_path):
    path = EXPORTS / "fred_yield_DGS10.csv"
    result = cli("discover", path, "--out", tmp_path)
    assert result.code == 2
    assert "yield" in result.err
    assert "--kind prices" in result.err
    assert kind_of_series(read_series(path)["DGS10"]) == "levels"
    assert read_returns(path, kind="prices").shape[1] == 1


def test_other_names_of_rates(prices):
    with pytest.raises(InputError, match="yield"):
        read_returns((prices["A"] / 10).rename("IRX"))
    for name in ("TEDRATE", "Rate", "Taxa Selic", "Leitzins", "国债利率", "10 yr rate"):
        with pytest.raises(InputError, match="yield"):
            read_returns((prices["A"] / 10).rename(name))


def test_rates_under_unknown_names(prices, tmp_path):
    policy = pd.Series(4 + 0.25 * (DAYS.month // 2), DAYS)
    book = read_history(prices.assign(Ohjaus=policy))
    assert list(book.returns) == ["A", "B"]
    assert "Ohjaus" in by_code(book.warnings)["mixed-quantities"]
    (prices / 10).to_csv(tmp_path / "bond_yields.csv")
    with pytest.raises(InputError, match="yield"):
        read_returns(tmp_path / "bond_yields.csv")


@pytest.mark.parametrize("row", [[0.05, -0.08], [0.0612, -0.0431]])
def test_a_quiet_row_in_percent_does_not_pass_for_decimals(row):
    given = pd.DataFrame([row], DAYS[:1], ["A", "B"])
    with pytest.raises(InputError, match="units"):
        read_returns(given)
    assert_allclose(read_returns(given / 10), np.log1p(given / 10))


def test_returns_on_cash_in_percent_do_not_pass_for_decimals():
    bills = pd.Series(np.random.default_rng(0).normal(0.016, 0.008, len(DAYS)), DAYS, name="Return")
    with pytest.raises(InputError, match="units"):
        read_returns(bills)


def test_one_row_with_a_loss_holds_returns():
    given = pd.DataFrame([[1.5, -0.5]], DAYS[:1], ["A", "B"])
    assert_allclose(read_returns(given), np.log1p(given / 100))


DAYS = pd.bdate_range("2023-01-02", periods=130, name="date")


def bars(seed=0):
    rng = np.random.default_rng(seed)
    path = 50 * np.exp(rng.normal(0, 0.004, (len(DAYS), 13)).cumsum()).reshape(-1, 13)
    day = path[:, 3:]
    columns = {"o": day[:, 0], "h": day.max(1), "l": day.min(1), "c": day[:, -1], "w": day.mean(1)}
    return pd.DataFrame(columns, DAYS).assign(v=rng.integers(1000, 90000, len(DAYS)))


@pytest.fixture
def prices():
    return pd.DataFrame({"A": bars(1)["c"], "B": bars(2)["c"]})


@pytest.mark.parametrize("order", ["ohlcv", "cohl", "lhocvw", "hlc", "vwclho", "ch"])
def test_bars_under_unknown_names_ask_for_their_close(order):
    frame = bars()[list(order)].set_axis([f"열{j}" for j in range(len(order))], axis=1)
    with pytest.raises(InputError, match="value_column"):
        read_returns(frame[::-1])
    close = frame.columns[order.index("c")]
    check(read_returns(frame, value_column=close), log_returns(frame[[close]]))


@pytest.mark.parametrize(
    "header",
    [
        "Abertura,Máxima,Mínima,Fechamento,Volume,Fechamento Ajustado",
        "preco_abertura,preco_maximo,preco_minimo,preco_ultimo_negocio,quantidade,preco_ajustado",
        "Eröffnung,Hoch,Tief,Schlusskurs,Stück,Schlusskurs (bereinigt)",
        "Ouverture,Plus haut,Plus bas,Cours de clôture,Titres,Cours ajusté des dividendes",
        "Открытие,Максимум,Минимум,Цена закрытия,Объем,Скорр. цена закрытия",
        "始値,高値,安値,終値,出来高,調整後終値",
        "开盘价,最高价,最低价,收盘价,成交量,后复权收盘价",
        "시가,고가,저가,종가,거래량,수정종가",
        "Açılış,Yüksek,Düşük,Kapanış,Hacim,Düzeltilmiş Kapanış",  # noqa: RUF001
    ],
)
def test_an_adjusted_close_is_preferred_in_other_languages(header):
    frame = bars()[list("ohlcv")].assign(x=bars()["c"] * np.where(DAYS < "2023-04", 2.9, 3))
    named = frame.set_axis(header.split(","), axis=1)
    assert_allclose(read_returns(named), log_returns(frame[["x"]]))
    assert_allclose(read_returns(named.iloc[:, :-1]), log_returns(frame[["c"]]))


@pytest.mark.parametrize("order", ["ohlcv", "lhocv", "ohlc", "chlov"])
def test_bars_with_no_header_fit_a_known_layout_or_ask(order, tmp_path):
    bars()[list(order)].to_csv(tmp_path / "p.csv", header=False)
    if order == "chlov":
        with pytest.raises(InputError, match="value_column"):
            read_returns(tmp_path / "p.csv")
    else:
        assert_allclose(read_returns(tmp_path / "p.csv"), log_returns(bars()[["c"]]))


def test_real_bars_without_their_names(shared):
    for _, stock in pd.read_csv(shared / "data/sp500/long.csv.gz").groupby("Name"):
        numbers = stock[["open", "high", "low", "close", "volume"]].to_numpy(float)[-250:]
        assert are_bars(numbers.T[:4])


@pytest.mark.parametrize("before", [0.97, 0.5])
def test_an_unknown_name_that_may_be_the_adjusted_close_asks(before):
    frame = pd.DataFrame({"Close": bars()["c"], "x": bars()["c"]})
    frame.loc[:"2023-03", "x"] *= before
    with pytest.raises(InputError, match="value_column: x and Close"):
        read_returns(frame)


def test_every_column_can_be_declared_an_asset():
    frame = bars()[list("hlc")].set_axis(["High", "Low", "Close"], axis=1)
    check(read_returns(frame, value_column="all"), log_returns(frame))


def test_prices_beside_a_volume_are_one_assets():
    with pytest.raises(InputError, match="value_column"):
        read_returns(bars()[list("ocv")])
    assert not read_history(bars()[list("cv")]).warnings
    with pytest.raises(InputError, match="value_column"):
        read_returns(bars()[:3])


def test_unknown_fields_that_move_as_one_are_not_assets(prices):
    frame = pd.concat([prices.add_suffix(" - Kurs1"), 70 * prices.add_suffix(" - Wert")], axis=1)
    with pytest.raises(InputError, match="value_column: Kurs1 and Wert"):
        read_returns(frame)
    check(read_returns(frame, value_column="kurs1"), log_returns(prices))
    quotes = pd.concat([prices.add_suffix("_USD"), 1.001 * prices.add_suffix("_USDT")], axis=1)
    check(read_returns(quotes), log_returns(quotes))


def test_a_name_like_a_field_that_no_other_asset_has_is_an_asset(prices):
    frame = prices.add_suffix(" Price").assign(**{"Open Text": bars(3)["c"]})
    assert list(read_returns(frame)) == ["A", "B", "Open Text"]


def test_assets_at_like_prices_are_not_bars():
    rng = np.random.default_rng(0)
    for _ in range(15):
        steps = rng.normal(0, 0.01, (60, 1)) + rng.normal(0, rng.uniform(0.001, 0.01), (60, 8))
        frame = pd.DataFrame(100 * np.exp(steps.cumsum(0)), DAYS[:60], list("ABCDEFGH"))
        check(read_returns(frame), log_returns(frame))


@pytest.mark.parametrize(
    "beside",
    [
        lambda true, shares: {"Change %": (100 * true.pct_change()).round(6)},
        lambda true, shares: {"Return": true.pct_change()},
        lambda true, shares: {"adj_factor": shares},
        lambda true, shares: {"CFACPR": 1.5 / shares},
        lambda true, shares: {"复权因子": shares, "Volume": 1000},
        lambda true, shares: {"Faktor": 1 / shares, "Market cap": 7 * true},
        lambda true, shares: {"split_coefficient": 1 + np.diff(shares, prepend=1)},
        lambda true, shares: {"Marktwert": 7 * true},
        lambda true, shares: {"Cierre ajustado": true / 1.5},
    ],
)
def test_a_vendors_return_or_factor_takes_out_a_split(beside, prices):
    shares = np.where(DAYS < "2023-04", 1, 1.5)
    frame = pd.DataFrame({"Close": prices["A"] / shares, **beside(prices["A"], shares)})
    assert_allclose(read_returns(frame), log_returns(prices[["A"]]), atol=1e-7)


def test_an_adjusted_close_of_any_name_brings_its_dividends(prices):
    whole = prices["A"] * np.where(DAYS < "2023-04", 0.98, 1)
    frame = pd.DataFrame({"終値": prices["A"], "調整後": whole, "出来高": 100})
    assert_allclose(read_returns(frame), log_returns(whole.to_frame()))


def test_other_columns_do_not_undo_a_crash(prices):
    close = prices["A"] * np.where(DAYS < "2023-04", 1, 0.5)
    beside = {
        "Volume": np.where(DAYS < "2023-04", 1000, 2000),
        "Market cap in bn": 0.8 * close * np.where(DAYS < "2023-05", 1, 1.1),
        "Earnings": np.array([0, 1, 3, 2, 4, 1, 2])[DAYS.month],
    }
    frame = pd.DataFrame({"Close": close, **beside})
    assert_allclose(read_returns(frame), log_returns(close.to_frame()))


@pytest.mark.parametrize(("code", "unit"), [(-9.99, 1), (-99.9, 1), (-999.99, 1), (-99, 100)])
def test_codes_for_missing_returns(code, unit, prices):
    given = unit * prices.pct_change()[1:]
    given.iloc[10:13, 0] = code
    check(read_returns(given), log_returns(prices).mask(given == code))


def test_only_the_word_log_makes_log_returns(prices):
    prices.columns = ["Technology", "Logistics"]
    check(read_returns(prices.pct_change()), log_returns(prices))


def test_a_move_over_missing_rows_is_no_split(prices):
    close = prices["A"] * np.where(DAYS < "2023-04-05", 1, 0.7)
    frame = pd.DataFrame({"Close": close, "Return": close.pct_change()}).drop(DAYS[62:72])
    assert read_returns(frame).sum().item() == pytest.approx(np.log(close.iloc[-1] / close.iloc[0]))


@pytest.mark.parametrize(
    "fields",
    [("{}(RI)", "{}(P)", "{}(MV)"), ("{} Total Return", "{} Price", "{} Earnings per share")],
)
def test_every_assets_other_fields_are_left_out(fields, prices):
    columns = {f.format(a): prices[a] + 9 * k for a in prices for k, f in enumerate(fields)}
    check(read_returns(pd.DataFrame(columns)), log_returns(prices))


def test_a_terminals_tickers_above_several_fields(prices, tmp_path):
    rows = pd.concat([prices[a] + k for a in prices for k in (0, 1, 2)], axis=1).to_csv(
        header=False
    )
    words, codes = ",Last Price,Open Price,High Price", ",PX_LAST,PX_OPEN,PX_HIGH"
    (tmp_path / "t.csv").write_text(f",A,,,B,,\n{words * 2}\nDates{codes * 2}\n{rows}")
    check(read_returns(tmp_path / "t.csv"), log_returns(prices))


@pytest.mark.parametrize(
    "zone", ["Asia/Shanghai", "Europe/London", "Australia/Sydney", "America/New_York"]
)
def test_local_midnights_in_utc_keep_their_dates(zone, prices):
    stamps = DAYS.tz_localize(zone)
    for index in (stamps, stamps.tz_convert("UTC"), stamps.as_unit("ms").asi8):
        check(read_returns(prices.set_axis(index).rename_axis("time")), log_returns(prices))


def test_closing_times_stay_and_a_zone_can_be_named(prices):
    check(read_returns(prices.set_axis(DAYS + pd.Timedelta(hours=21))), log_returns(prices))
    daily = prices.set_axis(pd.date_range("2023", periods=len(DAYS)))
    in_utc = daily.tz_localize("Asia/Seoul").tz_convert("UTC")
    check(read_returns(in_utc, timezone="Asia/Seoul"), log_returns(daily))
    in_berlin = prices.tz_localize("Asia/Seoul").tz_convert("Europe/Berlin")
    with pytest.raises(InputError, match="time zone"):
        read_returns(in_berlin)
    check(read_returns(in_berlin, timezone="Asia/Seoul"), log_returns(prices))
    with pytest.raises(InputError, match="write the zone as"):
        read_returns(in_utc, timezone="Seoul")


def test_markets_that_open_on_sundays_keep_their_dates(prices):
    prices.index = DAYS - pd.Timedelta(days=1)
    midnights, closes = (prices.shift(freq=f"{h}h").tz_localize("Asia/Riyadh") for h in (0, 15))
    for given in (closes, closes.tz_convert("UTC"), midnights.tz_convert("UTC")):
        check(read_returns(given), log_returns(prices))
    with pytest.raises(InputError, match="time zone"):  # or midnight in Tokyo, in UTC
        read_returns(closes.tz_localize(None))
    check(read_returns(closes.tz_localize(None), timezone="UTC"), log_returns(prices))


def test_a_months_close_stays_in_its_month(prices):
    prices.index = pd.date_range("2010", periods=len(DAYS), freq="ME")
    check(read_returns(prices.shift(freq="16h")), log_returns(prices))


@pytest.mark.parametrize(
    "form", ["%Y년 %m월 %d일", "%Y/%m/%d (%a)", "%d de %B de %Y", "2566-%m-%d"]
)
def test_dates_as_other_countries_write_them(form, prices):
    check(read_returns(prices.set_axis(DAYS.strftime(form))), log_returns(prices))


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_unix_times_around_1970(unit, prices, tmp_path):
    prices.index = pd.bdate_range("1969-10-01", periods=len(DAYS))
    prices.set_axis(prices.index.as_unit(unit).asi8)["A"].to_csv(tmp_path / "A.csv", header=False)
    check(read_returns(tmp_path / "A.csv"), log_returns(prices[["A"]]))


def test_excels_day_numbers_under_any_name(prices):
    serials = prices.set_axis((DAYS - pd.Timestamp("1899-12-30")).days.rename("Päivä"))
    check(read_returns(serials), log_returns(prices))


def test_series_of_one_name_in_several_files_stay_apart(tmp_path):
    for seed in (1, 2):
        bars(seed)[list("vohc")].set_axis(["v", "Open", "High", "Close"], axis=1).to_csv(
            tmp_path / f"bars_{seed}.csv"
        )
    assert list(read_series(tmp_path)) == ["bars_1", "1 v", "bars_2", "2 v"]


def test_an_index_of_total_returns_may_start_at_one(prices):
    check(read_returns((prices / prices.iloc[0]).add_suffix(" Total Return")), log_returns(prices))


def test_a_field_is_chosen_for_assets_named_like_its_letters(prices):
    prices.columns = ["C", "O"]
    frame = pd.concat({"Open": prices, "Close": prices + 5}, axis=1)
    check(read_returns(frame, value_column="open"), log_returns(prices))


def test_swapped_days_and_months_even_when_sorted_again(prices):
    swapped = [day.replace(month=day.day, day=day.month) if day.day <= 12 else day for day in DAYS]
    check(read_returns(prices.set_axis(swapped).sort_index()), log_returns(prices))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", ["贵州茅台", "平安银行"]),
        ("cp932", ["トヨタ自動車", "㈱ソニー"]),
        ("cp932", ["日経平均", "東証"]),
        ("cp1251", ["Газпром", "Сбербанк"]),
        ("cp1250", ["Żywiec", "Śnieżka"]),
        ("cp1252", ["Öl", "Gold"]),
        ("cp949", ["삼성전자", "현대차"]),
        ("cp1252", ["Nestlé", "Gilt in £"]),
        ("cp1252", ["5 €", "£ 6 fund"]),
        ("utf-16-le", ["Nestlé", "B"]),
        ("utf-32", ["Nestlé", "B"]),
    ],
)
def test_encodings_are_detected(encoding, names, prices, tmp_path):
    prices.set_axis(names, axis=1).to_csv(tmp_path / "p.csv", encoding=encoding)
    assert list(read_returns(tmp_path / "p.csv")) == names


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["ВТБ", "B"]),
        ("gb18030", ["代码", "权重"]),
    ],
)
def test_encodings_that_fit_alike_are_not_guessed(encoding, names, prices, tmp_path):
    prices.set_axis(names, axis=1).to_csv(tmp_path / "p.csv", encoding=encoding)
    with pytest.raises(InputError, match=f"encoding, such as .*{encoding}"):
        read_returns(tmp_path / "p.csv")
    assert list(read_returns(tmp_path / "p.csv", encoding=encoding)) == names


def test_an_encoding_can_be_named(prices, discovered, cli, tmp_path):
    prices.set_axis(["Żywiec", "Śnieżka"], axis=1).to_csv(tmp_path / "p.csv", encoding="cp1250")
    assert list(discovered(tmp_path / "p.csv", "--encoding", "cp1250")) == ["Żywiec", "Śnieżka"]
    for wrong in ("utf-8", "klingon"):
        result = cli("graph", tmp_path / "p.csv", "--encoding", wrong, "--out", tmp_path / "g")
        assert result.code == 2
        assert "--encoding" in result.err


def test_one_message_names_every_option_needed(tmp_path):
    rows = [f"0{day}/02/2020;{name};1.23{day};2.{day}00" for day in (3, 4, 5) for name in "AB"]
    (tmp_path / "p.csv").write_text("\n".join(["Date;Ticker;x;y", *rows]))
    with pytest.raises(InputError) as caught:
        read_returns(tmp_path / "p.csv")
    assert all(name in str(caught.value) for name in ("date_order", "value_column", "decimal"))


def test_doubtful_cells_and_rows_are_warnings(tmp_path):
    rows = [f"2020-01-{day},{'oops' if day == 15 else day}" for day in (13, 14, 15, 16, 17)]
    (tmp_path / "p.csv").write_text("\n".join(["date,A", *rows, "2020-01-17,18"]))
    warnings = by_code(read_history(tmp_path / "p.csv").warnings)
    assert "'oops'" in warnings["unreadable-cells"]
    assert "2020-01-17" in warnings["conflicting-values"]


def test_spaces_between_columns(tmp_path):
    text = "Made from CRSP, by us\n\n  Value weighted\n        Lo 30  Hi 30\n"
    text += "192607   2.00 -99.99\n192608  -3.00   4.00\n192609   5.00  -6.00\n"
    (tmp_path / "p.txt").write_text(text)
    assert_allclose(np.expm1(read_returns(tmp_path / "p.txt")["Hi 30"]), [np.nan, 0.04, -0.06])
    (tmp_path / "p.txt").write_text(text.replace("-3.00", "     "))
    with pytest.raises(InputError, match="row 6 lacks a cell"):
        read_returns(tmp_path / "p.txt")


def test_two_digit_maturities_lie_ahead(tmp_path):
    (tmp_path / "bonds.csv").write_text(
        "Issued,Maturity,Ends\n13-Mar-96,13-Mar-76,1-Jun-55\n02-May-21,02-May-31,1-Jun-97\n"
        "09-Jan-24,09-Jan-54,1-Jun-60\n"
    )
    years = read_table(tmp_path / "bonds.csv").map(lambda date: date.year)
    assert years.T.to_numpy().tolist() == [
        [1996, 2021, 2024],
        [2076, 2031, 2054],
        [2055, 2097, 2060],
    ]


@pytest.mark.parametrize("cell", ["XFD1048576", "Z1000000"])
def test_a_far_off_cell_is_refused(cell, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["date", "A"])
    book.active[cell] = "note"
    book.save(tmp_path / "p.xlsx")
    with pytest.raises(InputError, match="stray cell"):
        read_returns(tmp_path / "p.xlsx")


def test_another_crash_of_the_sheet_reader_is_named(prices, tmp_path, monkeypatch):
    prices.to_excel(tmp_path / "p.xlsx")
    (tmp_path / "python_calamine.py").write_text("raise ImportError('no such library')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(InputError, match="ImportError: no such library"):
        read_returns(tmp_path / "p.xlsx")


def test_a_hidden_sheet_is_read_only_on_request(prices, tmp_path):
    with pd.ExcelWriter(tmp_path / "p.xlsx") as book:
        prices.to_excel(book, sheet_name="Old")
        prices[-5:].to_excel(book, sheet_name="New")
        book.book.active = 1
        book.sheets["Old"].sheet_state = "hidden"
    check(read_returns(tmp_path / "p.xlsx"), log_returns(prices[-5:]))
    check(read_returns(tmp_path / "p.xlsx", table="Old"), log_returns(prices))


def test_repeated_value_labels_do_not_stop_a_stata_file(prices, tmp_path):
    rows = prices.rename_axis(columns="ticker").stack().rename("close").reset_index()
    rows = rows.astype({"ticker": "category"}).assign(venue=rows.index % 2)
    rows.to_stata(tmp_path / "p.dta", write_index=False, value_labels={"venue": {0: "x", 1: "x"}})
    check(read_returns(tmp_path / "p.dta"), log_returns(prices))


def test_repeated_text_in_parquet_is_never_spelled_out(tmp_path):
    text = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 50_000])
    pq.write_table(pa.table({"note": text}), tmp_path / "p.parquet", store_schema=False)
    before = pa.default_memory_pool().total_bytes_allocated()
    with pytest.raises(InputError, match="limit of 300,000,000 bytes"):
        read_table(tmp_path / "p.parquet")
    assert pa.default_memory_pool().total_bytes_allocated() - before < 50e6


def test_a_small_file_does_not_unpack_without_limit(tmp_path):
    pq.write_table(pa.table({"a": np.ones(3_000_000, np.int8)}), tmp_path / "p.parquet")
    (tmp_path / "p.csv.gz").write_bytes(gzip.compress(b"1,1\n" * 3_000_000))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="for a file of its size"):
            read_table(path)


def test_workflows_take_frames(tmp_path):
    from msbench.workflows.discover import discover
    from msbench.workflows.graph import graph

    frame = pd.DataFrame({f"S{seed}": bars(seed)["c"] for seed in range(5)})
    frame.to_csv(tmp_path / "p.csv")
    groups = pd.Series(list("xxyyy"), frame.columns, name="sector")
    for name, source in (("frame", frame), ("file", tmp_path / "p.csv")):
        discover(source, out=tmp_path / name, states=2, checks=False, report=False)
        graph(source, out=tmp_path / f"{name}-graph", method="mst", groups=groups)
    for result in ("{}/states.csv", "{}-graph/edges.csv"):
        first, second = (tmp_path / result.format(name) for name in ("frame", "file"))
        assert first.read_text() == second.read_text()
