"""Public data, from a server of the test's own."""

import os
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

import msbench
from msbench.data import public
from msbench.errors import InputError
from msbench.tasks._public import snapshot

SOURCES = pd.read_csv(public._SOURCES)
PANELS = {
    "factors5": (14979, 5, "1963-07-01", "2022-12-30"),
    "industries10": (25982, 10, "1926-07-01", "2025-04-30"),
    "europe25": (9154, 25, "1990-07-02", "2025-07-31"),
    "funds18": (4193, 18, "2006-05-08", "2022-12-30"),
    "us74": (6190, 74, "2000-01-05", "2023-09-26"),
    "uk64": (5959, 64, "2000-01-05", "2023-05-31"),
    "currencies": (6982, 41, "1999-01-05", "2026-04-13"),
    "world14": (3990, 14, "2010-01-05", "2025-04-29"),
    "coins10": (1558, 10, "2017-11-10", "2022-02-14"),
}
STUDY = """
task = "{task}"
seeds = 1
datasets.uk = {{ generator = "public", params = {{ name = "uk64", start = 2020, {params} }} }}
algorithms.{algorithm} = {{}}
"""


@pytest.fixture
def server(shared, tmp_path, monkeypatch):
    """Serve the real files at their pinned addresses, for an empty folder."""
    files = {
        f"/{row.repository}/{row.commit}/{row.path}": f"{row.name}/{os.path.basename(row.path)}"
        for row in SOURCES.itertuples()
    }
    state = SimpleNamespace(asked=[], status=200, extra=b"", folder=tmp_path / "data")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            self.send_response(state.status)
            self.end_headers()
            if state.status == 200:
                content = (shared / "data/public" / files[unquote(self.path)]).read_bytes()
                self.wfile.write(content + state.extra)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("MSBENCH_MIRROR", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("MSBENCH_DATA", str(state.folder))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        http.shutdown()


def test_every_file_is_fetched_once_and_again_only_if_damaged(server, cli):
    first = cli("fetch")
    assert (first.code, len(server.asked)) == (0, len(SOURCES))
    assert "Kenneth French" in first.out
    assert any(path.endswith("/%5EN225.csv") for path in server.asked)
    (server.folder / "world14" / "^HSI.csv").write_text("damaged")
    assert cli("fetch", "world14", "vix").code == 0
    assert [path.rpartition("/")[2] for path in server.asked[len(SOURCES) :]] == ["%5EHSI.csv"]


@pytest.mark.parametrize("fault", ["missing", "changed", "unreachable"])
def test_a_failed_download_names_the_address_and_the_folder(server, cli, monkeypatch, fault):
    server.status, server.extra = (404 if fault == "missing" else 200), b"1"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # It never listens.
        if fault == "unreachable":
            monkeypatch.setenv("MSBENCH_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        done = cli("fetch", "vix")
    assert done.code == 2
    assert f"{os.environ['MSBENCH_MIRROR']}/datasets/finance-vix/6f56e276" in done.err
    assert str(server.folder / "vix") in done.err
    assert not list(server.folder.glob("*/*"))


def test_an_unknown_name_lists_the_data_sets():
    with pytest.raises(InputError, match="did you mean 'uk64'"):
        public.load("uk65")


@pytest.mark.parametrize("name", PANELS)
def test_panels_are_simple_returns_by_date(shared, name):
    returns = public.load(name)
    first, last = returns.index[[0, -1]].strftime("%Y-%m-%d")
    assert (*returns.shape, first, last) == PANELS[name]
    assert returns.index.is_monotonic_increasing
    assert 0.002 < returns.std().median() < 0.08


def test_returns_compound_to_the_prices_across_holidays_but_not_across_years(shared):
    closes = pd.read_csv(public.folder() / "world14/^N225.csv", skiprows=[1, 2])["Close"]
    nikkei = public.load("world14")["^N225"]
    assert nikkei.isna().sum() > 200
    assert (1 + nikkei).prod() == pytest.approx(closes.iloc[-1] / closes.iloc[0])
    assert np.isnan(public.load("currencies").at["2018-02-01", "ISK"])
    assert public.load("coins10")["DOGE"].max() == pytest.approx(3.56, abs=0.01)
    assert public.load("vix").at["2020-03-16", "vix"] == 82.69


@pytest.mark.parametrize(("task", "algorithm"), [("risk", "ewma"), ("states", "kmeans")])
def test_a_study_runs_on_public_data(shared, cli, tmp_path, task, algorithm):
    scenario, cube = tmp_path / "study.toml", tmp_path / "study.zarr"
    params = 'assets = ["BP.L", "azn.l", "HSBA.L"]'
    scenario.write_text(STUDY.format(task=task, algorithm=algorithm, params=params))
    done = cli("run", scenario, "--out", cube, "--workers", 1)
    assert done.code == 0, done.err
    if task == "risk":
        expected = public.load("uk64").loc["2020":, ["BP.L", "AZN.L", "HSBA.L"]].iloc[500]
        stored = msbench.open(cube)["portfolio_return"].sel(date=expected.name)
        assert float(stored.squeeze()) == pytest.approx(expected.mean(), rel=1e-5)


def test_a_study_stops_before_any_work_if_its_data_cannot_be_had(server, cli, tmp_path):
    server.status, scenario = 404, tmp_path / "study.toml"
    study = STUDY.format(task="risk", algorithm="ewma", params="dims = 3")
    scenario.write_text(study.replace("uk64", "europe25"))
    snapshot.cache_clear()
    done = cli("run", scenario, "--out", tmp_path / "study.zarr")
    assert (done.code, str(server.folder / "europe25") in done.err) == (2, True)
    assert not (tmp_path / "study.zarr").exists()
