"""Holdings as brokers and funds export them. The layouts are real, and the numbers made up."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from msbench.data.weights import read_holdings, read_weights
from msbench.errors import InputError
from msbench.workflows.backtest import backtest
from msbench.workflows.discover import discover

FILES = Path(__file__).parent / "holdings"
ASSETS = pd.Index(["AAA", "BRK.B", "CCC"])


@pytest.fixture
def read(tmp_path):
    def saved(text, column=None):
        (tmp_path / "held.csv").write_text(text, encoding="utf-8")
        return read_holdings(tmp_path / "held.csv", ASSETS, column)

    return saved


@pytest.mark.parametrize(
    ("name", "var"),
    [
        ("side_with_cash_row", 0.0117),
        ("trade_column", 0.0301),
        ("yield_as_weight", 0.0301),
        ("fund_cash_line", 0.0300),
        ("percent_of_account", 0.0273),
        ("money_values", 0.0301),
        ("weights_by_date", 0.0301),
    ],
)
def test_the_command_reads_each_kind_of_holdings(name, var, tmp_path, cli):
    files = [FILES / "prices.csv", "--weights", FILES / f"{name}.csv", "--out", tmp_path]
    answer = json.loads(cli("risk", *files, "--json", "--no-report").out)
    assert not answer["warnings"]
    expected = pd.read_csv(FILES / f"{name}.expected.csv", index_col=0)["weight"].to_dict()
    assert {row["asset"]: row["weight"] for row in answer["contributions"]} == pytest.approx(
        expected
    )
    assert answer["risk"][0]["var_99"] == pytest.approx(var, rel=0.02)


def test_discover_and_backtest_take_the_same_files(tmp_path):
    given = {"weights": FILES / "yield_as_weight.csv", "weight_column": "market value"}
    found = discover(FILES / "prices.csv", out=tmp_path / "d", checks=False, report=False, **given)
    assert found.model.filters.weights.tolist() == [0.5, 0.3, 0.2]
    dated = {"weights": FILES / "weights_by_date.csv"}
    tested = backtest(FILES / "prices.csv", out=tmp_path / "b", workers=1, report=False, **dated)
    assert tested.noted("latest-holdings")


EXPORTS = {
    "Schwab": """"Positions for account Individual ...123 as of 09:30 PM ET, 2024/01/05"
""
"Symbol","Description","Qty (Quantity)","Price","Mkt Val (Market Value)","Gain % (Gain/Loss %)",\
"% of Acct (% of Account)","Security Type",
"AAA","ALPHA","100","$60.00","$6,000.00","3%","60%","Equity",
"BRK/B","BETA","-10","$200.00","-$2,000.00","-1%","--","Equity",
"CCC","GAMMA","10","$500.00","$5,000.00","N/A","50%","ETFs & Closed End Funds",
"Cash & Cash Investments","--","--","--","$1,000.00","--","10%","Cash and Money Market",
"Account Total","--","--","--","$10,000.00","2%","--","--",
""",
    "Fidelity": """Account Number,Account Name,Symbol,Description,Quantity,Last Price,\
Current Value,Total Gain/Loss Percent,Percent Of Account,Cost Basis Total,Type
X1,Individual,SPAXX**,HELD IN MONEY MARKET,,,$1100.00,,27.50%,,Cash,
X1,Individual,AAA,ALPHA,50,$100.00,$5000.00,+3.00%,125.00%,$4000.00,Margin,
X1,Individual,BRKB,BETA,-10,$200.00,-$2000.00,-1.00%,-50.00%,$1900.00,Short,
X1,Individual,Pending Activity,,,,-$100.00,,,,
22,ROTH IRA,AAA,ALPHA,10,$100.00,$1000.00,+3.00%,16.67%,$900.00,Cash,
22,ROTH IRA,CCC,GAMMA,10,$500.00,$5000.00,+3.00%,83.33%,$900.00,Cash,

"The data in this spreadsheet is for your own use, and is not a statement."

"Date downloaded 01/05/2024 9:30 PM ET"
""",
    "Interactive Brokers, statement": """Open Positions,Header,DataDiscriminator,Asset Category,\
Currency,Symbol,Quantity,Mult,Cost Basis,Close Price,Value,Unrealized P/L,Code
Open Positions,Data,Summary,Stocks,USD,AAA,100,1,5000,60,6000,1000,
Open Positions,Data,Lot,Stocks,USD,AAA,100,1,5000,60,6000,1000,ST
Open Positions,Data,Summary,Stocks,USD,BRK B,-10,1,-1900,200,-2000,-100,
Open Positions,Data,Summary,Stocks,USD,CCC,10,1,4000,500,5000,1000,
Open Positions,Data,Summary,Cash,USD,USD,1000,1,1000,1,1000,0,
Open Positions,Total,,Stocks,USD,,,,7100,,9000,1900,
""",
    "Interactive Brokers, query": """ClientAccountID,CurrencyPrimary,Symbol,ReportDate,Quantity,\
MarkPrice,PositionValue,PercentOfNAV,Side
U1,USD,AAA,20240105,100,60,6000,60,Long
U1,USD,BRK B,20240105,-10,200,-2000,-20,Short
U1,USD,CCC,20240105,10,500,5000,50,Long
""",
    "Vanguard": """Account Number,Investment Name,Symbol,Shares,Share Price,Total Value,
123,ALPHA TOTAL MARKET,AAA,100,60,6000,
123,BETA,BRK B,-10,200,-2000,
123,GAMMA,CCC,10,500,5000,
123,VANGUARD FEDERAL MONEY MARKET INVESTOR,VMFXX,1000,1,1000,



Account Number,Trade Date,Settlement Date,Transaction Type,Investment Name,Symbol,Shares,Net Amount,
123,2024-01-02,2024-01-04,Buy,ALPHA TOTAL MARKET,AAA,100,-6000,
123,2024-01-03,2024-01-05,Sell,GAMMA,CCC,-5,2500,
""",
    "iShares": """A fund
Fund Holdings as of,"Jan 05, 2024"
Shares Outstanding,"1,000.00"

Ticker,Name,Sector,Asset Class,Market Value,Weight (%),Notional Value,Price,Currency,Accrual Date
"AAA","ALPHA","Energy","Equity","6,000.00","60.00","6,000.00","60.00","USD","-"
"CCC","GAMMA","Energy","Equity","5,000.00","50.00","5,000.00","500.00","USD","-"
"XTSLA","BLK CSH","Cash and/or Derivatives","Money Market","900.00","9.00","900.00","1","USD","-"
"USD","USD CASH","Cash and/or Derivatives","Cash","100.00","1.00","100.00","100.00","USD","-"
"ESH4","EMINI MAR 24","Cash and/or Derivatives","Futures","0.00","0.00","50.00","4,700","USD","-"
"BRKB","BETA","Financials","Equity","-2,000.00","-20.00","-2,000.00","200.00","USD","-"

"Holdings are subject to change."
""",
    "SPDR": """Fund Name:,A fund,,,,,,
Holdings:,As of 05-Jan-2024,,,,,,
,,,,,,,
Name,Ticker,Identifier,SEDOL,Weight,Sector,Shares Held,Local Currency
ALPHA,AAA,037833100,2046251,60,-,100,USD
GAMMA,CCC,594918104,2588173,50,-,10,USD
US DOLLAR,-,999USDZ92,-,10,-,1000,USD
BETA,BRK.B,084670702,2073390,-20,-,-10,USD
,,,,,,,
Past performance is no guide.,,,,,,,
""",
    "ARK": """date,fund,company,ticker,cusip,shares,"market value ($)","weight (%)"
01/05/2024,ARKK,"ALPHA",AAA,88160R101,"1,000","$6,000.00",60.00%
01/05/2024,ARKK,"GAMMA",CCC,19260Q107,"10","$5,000.00",50.00%
01/05/2024,ARKK,"GOLDMAN FS TRSY OBLIG INST 468",,X9USDGSFT,"1,000","$1,000.00",10.00%
01/05/2024,ARKK,"BETA",BRK.B,77543R102,"-10","-$2,000.00",-20.00%
"Investors should read the prospectus, which has the risks."
""",
    "German": "Titel;Kurswert\nAAA;6.000,00\nBRK.B;-2.000,00\nCCC;5.000,00\nCash;1.000,00\n",
    "German, whole": "Titel;Kurswert\nAAA;6.000\nBRK.B;-2.000\nCCC;5.000\nCash;1.000\n",
    "thousands": "Symbol;Value\nAAA;6,000\nBRK.B;-2,000\nCCC;5,000\nCash;1,000\n",
    "cash": "Symbol,Value\nAAA,6000\nBRK.B,-2000\nCCC,5000\nSWVXX,900\nNet other assets,100\n",
    "unsigned": "asset,value,L/S\nAAA,6000,L\nBRK.B,2000,S\nCCC,5000,L\nCash,1000,Flat\n",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_give_the_weights_and_the_capital(name, read):
    held = read(EXPORTS[name])
    assert_allclose(held.weights, [[0.6, -0.2, 0.5]])
    assert_allclose(held.capital, np.nan if name == "SPDR" else 10_000)


DATED = {
    "long": "date,asset,weight\n2024-01-31,AAA,0.5\n2024-01-31,CCC,0.5\n2024-02-29,AAA,1\n",
    "long, in money": "As of,Symbol,Value\n2024-02-29,AAA,90\n2024-01-31,AAA,40\n2024-01-31,CCC,40",
    "wide": "date,AAA,CCC,Cash\n2024-01-31,50,50,0\n2024-02-29,100,,0\n",
    "wide, in money": "date,AAA,CCC\n2024-01-31,$400,$400\n2024-02-29,$900,$0\n",
    "a column a date": "asset,2024-01-31,2024-02-29\nAAA,0.5,1\nCCC,0.5,0\n",
    "serial dates": "date,asset,weight\n45322,AAA,0.5\n45322,CCC,0.5\n45351,AAA,1\n",
}


@pytest.mark.parametrize("name", DATED)
def test_holdings_by_date(name, read):
    weights = read(DATED[name]).weights
    assert list(weights.index.strftime("%F")) == ["2024-01-31", "2024-02-29"]
    assert_allclose(weights, [[0.5, 0, 0.5], [1, 0, 0]])


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("asset,beta\nAAA,0.6\nCCC,0.4", "beta"),
        ("asset,Exposure\nAAA,6000\nCCC,4000", "exposure"),
        ("asset,Current weight,Target weight\nAAA,0.5,0.6\nCCC,0.5,0.4", "Target weight"),
        ("asset,Target weight,Market value\nAAA,0.3,600\nCCC,0.7,400", "Market value"),
        ("asset,currency,value\nAAA,USD,600\nCCC,JPY,400", "value"),
        ("date,AAA,CCC\n2024-01-31,300,300\n2024-02-29,600,400", "value"),
    ],
)
def test_one_message_asks_and_the_option_answers(text, column, read):
    with pytest.raises(InputError, match="weight_column"):
        read(text)
    assert_allclose(read(text, column).weights.iloc[-1], [0.6, 0, 0.4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("asset,weight,side\nAAA,0.6,BUY\nCCC,0.4,SELL", "mark short positions"),
        ("asset,weight,book\nAAA,0.6,Long\nCCC,0.4,Short", "mark short positions"),
        ("asset,value\nAAA,5000\nCCC,-5000", "a line named Cash"),
        ("date,asset,weight\n2024-01-31,AAA,0.6\n2024-02-29,CCC,0.4", "dates of purchase"),
        ("Symbol,Current Value,Type\nAAA,600,Cash\nZZZ,400,Cash", "unknown asset 'ZZZ'"),
        ("Ticker,Weight,Local Currency\nAAA,60,USD\nZZZ,40,USD", "unknown asset 'ZZZ'"),
        ("Symbol,Name,Value\nAAA,Alpha,600\nZZZ,Cash America,400", "unknown asset 'ZZZ'"),
    ],
)
def test_doubtful_holdings_are_refused(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text)


UNRELATED = {
    "Dividend Yield": ["1.5%", "2%", "96.5%"],
    "Gain/Loss %": ["50%", "30%", "20%"],
    "Beta": [0.2, 0.3, 0.5],
    "Cost Basis": [100, 2500, 700],
    "Par Value": [1000, 2000, 7000],
    "Benchmark Weight": [0.2, 0.3, 0.5],
    "Trade": ["BUY", "SELL", "SELL"],
    "Size": ["L", "S", "S"],
    "Term": ["Long", "Short", "Short"],
    "Purchase Date": ["2020-01-31", "2021-03-31", "2022-05-31"],
    "Hedge": ["CCC", "AAA", "BRK.B"],
    "Note": ["Total", "Cash", ""],
}


@pytest.mark.parametrize("seed", range(30))
def test_an_unrelated_column_changes_no_figure_and_is_named(seed):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(3)).round(4)
    name, scale = [("Weight", 1), ("% of Account", 100), ("Market Value", 1e5)][seed % 3]
    table = pd.DataFrame({"Symbol": ASSETS, name: weights * scale})
    plain, notes = read_weights(table, ASSETS), []
    for extra in rng.choice(list(UNRELATED), 4, replace=False):
        table.insert(
            rng.integers(table.shape[1] + 1), str(extra), rng.permutation(UNRELATED[extra])
        )
    assert read_weights(table, ASSETS, notes=notes).equals(plain)
    unread = "".join(note for note in notes if note.code == "unread-columns")
    assert all(each in unread for each in table.select_dtypes("number") if each != name)


LAYOUTS = {
    "a side in numbers": (
        "Symbol,Side,Weight\nAAA,1,0.8\nBRK.B,-1,0.3\nCCC,1,0.5\n",
        [0.8, -0.3, 0.5],
    ),
    "sold short": (
        "Symbol,Side,Weight\nAAA,Long,80%\nBRK.B,Sell Short,30%\nCCC,Long,50%\n",
        [0.8, -0.3, 0.5],
    ),
    "an indicator": (
        "Symbol,Long/Short Indicator,Weight\nAAA,L,80%\nBRK.B,S,30%\nCCC,L,50%\n",
        [0.8, -0.3, 0.5],
    ),
    "French, with gains": (
        "Libellé;Code;Quantité;Cours;Valorisation;+/- value\n"
        "A;AAA;1;1;5 000,00;10\n"
        "B;BRK.B;1;1;3 000,00;20\n"
        "C;CCC;1;1;1 000,00;5\n"
        "Liquidités;;;;1 000,00;\n",
        [0.5, 0.3, 0.1],
    ),
    "a benchmark in brackets": (
        "Symbol,Weight (Portfolio),Weight (Benchmark)\nAAA,50%,10%\nBRK.B,30%,10%\nCCC,20%,10%\n",
        [0.5, 0.3, 0.2],
    ),
    "portfolios": (
        "Portfolio,Symbol,% of Portfolio,Market Value\n"
        "IRA,AAA,100%,5000\n"
        "Taxable,BRK.B,60%,3000\n"
        "Taxable,CCC,40%,2000\n",
        [0.5, 0.3, 0.2],
    ),
    "subtotals": (
        "Symbol,Market Value\n"
        "AAA,5000\n"
        "BRK.B,3000\n"
        "Total Equities,8000\n"
        "CCC,1000\n"
        "Cash,1000\n"
        "Total Cash,1000\n"
        "Total Portfolio,10000\n",
        [0.5, 0.3, 0.1],
    ),
    "a total of cash": (
        "Symbol,Market Value\nAAA,5000\nBRK.B,3000\nCCC,1000\nCash,1000\nTotal Cash,1000\n",
        [0.5, 0.3, 0.1],
    ),
    "a total with cash": (
        "Symbol,Market Value\nAAA,5000\nBRK.B,3000\nCCC,1000\nCash,1000\nTotal incl. cash,10000\n",
        [0.5, 0.3, 0.1],
    ),
    "a loan": (
        "Symbol,Market Value\nAAA,5000\nBRK.B,3000\nCCC,4000\nMargin balance,(2000)\n",
        [0.5, 0.3, 0.4],
    ),
    "effective dates": (
        "Effective Date,Symbol,Market Value\n"
        "2024-01-31,AAA,2000\n"
        "2024-01-31,BRK.B,8000\n"
        "2024-02-29,AAA,5000\n"
        "2024-02-29,BRK.B,3000\n"
        "2024-02-29,CCC,2000\n",
        [0.5, 0.3, 0.2],
    ),
    "periods": (
        "Period,Symbol,Market Value\n"
        "2024-01-31,AAA,2000\n"
        "2024-01-31,BRK.B,8000\n"
        "2024-02-29,AAA,5000\n"
        "2024-02-29,BRK.B,3000\n"
        "2024-02-29,CCC,2000\n",
        [0.5, 0.3, 0.2],
    ),
    "a footnote": ("Symbol,Weight\nAAA*,50%\nBRK.B,30%\nCCC,20%\n* restricted\n", [0.5, 0.3, 0.2]),
    "Zerodha": (
        "Instrument,Qty.,Avg. cost,LTP,Cur. val,P&L,Net chg.\n"
        "AAA,1,1,1,5000,1,1\n"
        "BRK.B,1,1,1,3000,1,1\n"
        "CCC,1,1,1,2000,1,1\n",
        [0.5, 0.3, 0.2],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_sides_totals_accounts_and_dates_are_known_by_name(name, read):
    text, weights = LAYOUTS[name]
    assert_allclose(read(text).weights.iloc[-1], weights)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Symbol,Quantity,Market Value\nAAA,100,8000\nBRK.B,-50,3000\nCCC,20,5000\n", "mark short"),
        ("Symbol,Side,Weight\nAAA,LNG,80%\nBRK.B,SHRT,30%\nCCC,LNG,50%\n", "mark short"),
        ("Symbol,Short,Weight\nAAA,FALSE,80%\nBRK.B,TRUE,30%\nCCC,FALSE,50%\n", "mark short"),
        ("Symbol,Type,Weight\nAAA,S,.5\nBRK.B,S,.3\nCCC,S,.2\n", "mark short"),
        ("Symbol,Overweight,Shares\nAAA,1%,5000\nBRK.B,-2%,3000\nCCC,1%,2000\n", "weight_column"),
        ("Symbol,Max Weight,Shares\nAAA,10%,5000\nBRK.B,20%,3000\nCCC,10%,2000\n", "weight_column"),
        ("Symbol,Shares,Value (change)\nAAA,1,100\nBRK.B,1,200\nCCC,1,50\n", "weight_column"),
        ("Symbol,Weight (Benchmark),Shares\nAAA,10%,1\nBRK.B,10%,1\nCCC,10%,1\n", "weight_column"),
        (
            "Account,Symbol,Weight,Market Value\n"
            "IRA,AAA,100%,5000\n"
            "Taxable,BRK.B,60%,3000\n"
            "Taxable,CCC,40%,2000\n",
            "each account",
        ),
        (
            "Individual 123\n"
            "Symbol,Qty,Market Value\n"
            "AAA,1,$5000\n"
            "BRK.B,1,$3000\n"
            "Account Total,,$8000\n"
            "\n"
            "Roth IRA 456\n"
            "Symbol,Qty,Market Value\n"
            "CCC,1,$1000\n"
            "Cash & Cash Investments,,$1000\n"
            "Account Total,,$2000\n",
            "several tables",
        ),
        (
            "Symbol,Held in,Market Value\nAAA,Cash,5000\nBRK.B,Cash,3000\nZZZ,Cash,2000\n",
            "unknown asset",
        ),
        ("Symbol,Name,Value\nAAA,Alpha,600\nBCH,Bitcoin Cash,400", "unknown asset"),
    ],
)
def test_holdings_that_could_be_misread_get_a_question(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text)
