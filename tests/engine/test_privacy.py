"""Cubes and reports are shared, so they hold no secrets and no absolute paths."""

import shutil
from pathlib import Path

import pytest
import xarray as xr

import msbench
from msbench.cube.privacy import masked, masked_message
from tests.engine.support import run_here, scenario, write_scenario

CODE = """
from pathlib import Path
def market(rng, table: Path, url=""): return rng.normal(size=3)
def method(x, rng, api_key, cache): return x
def failing(x, rng, token): raise OSError(f"{token} may not read {__file__}")
def metric(truth, result, password): return 1.0
"""


def private_study(folder, key="s3cret-one"):
    Path("mine.py").write_text(CODE)
    Path("table.csv").write_text("1")
    params = {"cache": "/home/alice/my work/cache"}
    return {
        "seeds": 2,
        "data": {"generator": "mine.py:market", "url": "db://me:s3cret-url@host/prices"},
        "grid": {"table": [f"{folder}/table.csv"]},
        "algorithms": {
            "m": {"method": "mine.py:method", "params": params | {"api_key": key}},
            "s": {"method": "mine.py:method", "params": params, "sweep": {"api_key": ["s3cret-2"]}},
            "f": {"method": "mine.py:failing", "params": {"token": "s3cret-token"}},
        },
        "metrics": {"own": {"method": "mine.py:metric", "params": {"password": "s3cret words"}}},
        "store_labels": True,
    }


def assert_nothing_private(cube, cli):
    assert cli("report", cube, "--out", "page.html").code == 0
    opened = msbench.open(cube, paths=True)
    labels = [opened[name].values.tolist() for name in opened.coords]
    text = f"{Path('page.html').read_text()} {opened.attrs} {opened['reason'].attrs} {labels}"
    if Path(cube).is_dir():
        text += "".join(file.read_text() for file in Path(cube).rglob("zarr.json"))
    assert "may not read .../mine.py" in text
    assert not [word for word in ("s3cret", "/alice", "/tmp/", str(Path.cwd())) if word in text]


def test_a_study_stores_nothing_private_and_still_notices_a_change(cli):
    study = private_study(Path.cwd())
    path = write_scenario(Path("study.toml").absolute(), **study)
    run_here(path, "study.zarr")
    assert_nothing_private("study.zarr", cli)
    replay = cli("status", "study.zarr").out.splitlines()[-1].split()
    assert "s3cret-token may not read" in cli(*replay[1:]).err
    assert msbench.plan(path).n_todo == 0
    with pytest.raises(msbench.InputError, match='m: api_key was "hidden-'):
        msbench.plan(scenario(**private_study(Path.cwd(), "s3cret-two")))
    study["algorithms"]["m"]["params"]["cache"] = "/home/bob/my work/cache"
    with pytest.raises(msbench.InputError, match='m: cache was "folder-'):
        msbench.plan(scenario(**study))


def test_format_2_opens_masked_and_is_stored_so_when_it_grows(cli):
    archive = Path(__file__).with_name("format-2-private.zip")
    assert_nothing_private(archive, cli)
    shutil.unpack_archive(archive, "study.zarr")
    assert "s3cret" in Path("study.zarr/zarr.json").read_text()
    study = scenario(**private_study(Path.cwd()))
    assert msbench.plan(study).n_todo == 6  # Only the grid's path is new.
    grown = run_here(study, "study.zarr")
    assert_nothing_private("study.zarr", cli)
    xr.testing.assert_equal(msbench.merge([archive, "study.zarr"])["error"], grown["error"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "No such file: '/home/a b/x.csv' or '/o'neil/y/z'",
            "No such file: '.../x.csv' or '.../z'",
        ),
        ('File "/srv/me/mine.py", line 3', 'File ".../mine.py", line 3'),
        ("from /a/b to /c/d", "from .../b to .../d"),
        ("sqlite:////home/me/a.db", "sqlite://.../a.db"),
        ("https://host/v1/prices?apikey=abc&n=1", "https://host/v1/prices?apikey=hidden&n=1"),
        ("ftp://me:p@ss@host/a/b", "ftp://me:hidden@host/a/b"),
        ("{'accessToken': 'a b', 'monkey': 'c'}", "{'accessToken': 'hidden', 'monkey': 'c'}"),
        ("KeyError: 'a', data/us/x.csv, ../a/b, 1/2/2020 and EUR/USD", None),
    ],
)
def test_masking_leaves_the_rest_of_a_text(text, expected):
    assert masked_message(text, ()) == (expected or text)
    assert masked(masked(text)) == masked(text)
    assert (masked(text) == text) == (expected is None)
