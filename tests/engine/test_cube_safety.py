"""Damage is noticed and mended, permissions hold, and cubes travel."""

import shutil
import stat
from pathlib import Path

import pytest
import xarray as xr

import msbench
from msbench.cube.attributes import Attributes
from msbench.cube.reader import Reader
from msbench.tasks import TASKS
from tests.engine import toy
from tests.engine.support import run_here, scenario, values, write_scenario
from tests.engine.test_stored_cube import ALGORITHMS, STORED


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("cubes") / "study.zarr"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(TASKS, "toy", toy.ADDRESS)
        run_here(scenario(store_labels=True), path)
    return path


@pytest.fixture
def cube(finished):
    return shutil.copytree(finished, Path("study.zarr"))


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def cut(path):
    path.write_bytes(path.read_bytes()[:-5])


@pytest.mark.parametrize(
    ("harm", "part", "n_lost"),
    [
        (remove, "error/c/0/0/0/0", 24),
        pytest.param(remove, "error", 24, marks=pytest.mark.long),
        (cut, "first/c/0/0/0/0", 24),
        (remove, "status/c", 24),
        (remove, "size/c/0", 0),
        (cut, "algorithm/c/0", 0),
        pytest.param(remove, "seed/c/0", 0, marks=pytest.mark.long),
        (cut, "seconds/zarr.json", 0),
    ],
)
def test_damage_is_named_and_recomputed(cube, finished, cli, harm, part, n_lost):
    harm(cube / part)
    for command in (["status", cube], ["compare", finished, cube], ["run", write_scenario()]):
        refusal = cli(*command)
        assert (refusal.code, f"`{part.split('/')[0]}`" in refusal.err) == (2, True)
    assert msbench.plan(scenario(), cube, retry=True).n_todo == n_lost
    assert msbench.plan(scenario(), cube, rerun="all").n_todo == 24
    xr.testing.assert_equal(values(run_here(scenario(), cube, retry=True)), values(finished))


def test_only_the_runs_of_a_lost_chunk_are_redone(monkeypatch):
    monkeypatch.setattr("msbench.cube.store._PATHS_PER_CHUNK", 8)
    study = scenario(store_labels=True)
    run_here(study, "study.zarr")
    whole = msbench.open("study.zarr", paths=True).load()
    remove(Path("study.zarr/labels/labels/c/1"))
    with pytest.raises(msbench.InputError, match="`labels/labels`"):
        msbench.open("study.zarr", paths=True)
    assert msbench.plan(study, "study.zarr", retry=True).n_todo == 8
    run_here(study, "study.zarr", retry=True)
    xr.testing.assert_equal(values(msbench.open("study.zarr", paths=True)), values(whole))


@pytest.mark.parametrize("part", ["error/c/0/0/0/0", "size/c/0"])
def test_damage_to_format_1_is_mended_too(part):
    remove(shutil.copytree(STORED, Path("study.zarr")) / part)
    with pytest.raises(msbench.InputError, match=f"`{part.split('/')[0]}`"):
        msbench.open("study.zarr")
    study = scenario(seeds=2, algorithms=ALGORITHMS, store_labels=True)
    mended = run_here(study, "study.zarr", retry=True)
    xr.testing.assert_equal(values(mended), values(msbench.open(STORED)))


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_copy_that_leaves_out_empty_chunks_is_not_damaged(cube):
    opened = msbench.open(cube).load().drop_encoding()
    opened.assign(first=opened["first"].where(False)).to_zarr("copy.zarr")
    assert msbench.open("copy.zarr")["first"].isnull().all()


@pytest.mark.parametrize(("folders", "files"), [(0o700, 0o600), (0o2770, 0o660)])
def test_growth_keeps_permissions(cube, folders, files):
    for path in [cube, *cube.rglob("*")]:
        path.chmod(folders if path.is_dir() else files)
    run_here(scenario(seeds=4, store_labels=True), cube)
    modes = {
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in [cube, *cube.rglob("*")]
    }
    assert modes == {(True, folders), (False, files)}


def test_a_read_only_cube_is_left_alone(cube, cli):
    for path in [cube, *cube.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    before = {path: path.stat().st_mtime_ns for path in cube.rglob("*")}
    for more in (["--seeds", 4], ["--rerun", "all"]):
        refusal = cli("run", write_scenario(), *more)
        assert (refusal.code, "read-only" in refusal.err) == (2, True)
    assert cli("run", write_scenario()).code == 0
    assert {path: path.stat().st_mtime_ns for path in cube.rglob("*")} == before


@pytest.mark.parametrize("url", ["s3://bucket/a.zarr", "gs://b/a.zarr", "zip::file:///a.zip"])
def test_a_url_is_refused(cube, cli, url):
    write_scenario()
    before = set(Path().iterdir())
    for command in (
        ["run", "study.toml", "--out"],
        ["merge", cube, "--out"],
        ["status"],
        ["report", cube, "--out"],
        ["report", cube, "--tables"],
        ["simulate", "--out"],
        ["discover", "prices.csv", "--out"],
    ):
        refusal = cli(*command, url)
        assert (refusal.code, "is a URL" in refusal.err) == (2, True)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("where", [{"root_dir": "study.zarr"}, {"base_dir": "study.zarr"}])
def test_a_zipped_cube_opens(cube, where):
    archive = shutil.make_archive("cube", "zip", **where)
    xr.testing.assert_identical(*(msbench.open(path, paths=True) for path in (archive, cube)))
    with pytest.raises(msbench.InputError, match="unzip it"):
        msbench.plan(scenario(), archive)


def test_a_cube_in_memory_leaves_no_files(client, finished):
    cube = msbench.run(scenario(store_labels=True), False, client)
    assert not list(Path().iterdir())
    xr.testing.assert_equal(values(cube), values(msbench.open(finished, paths=True)))


@pytest.mark.parametrize("stored", ["study.zarr", STORED])
def test_a_cube_survives_netcdf(cube, stored):
    opened = msbench.open(stored, paths=True)
    assert isinstance(opened.attrs["scenario"], dict)
    opened.to_netcdf("cube.nc")
    back = xr.load_dataset("cube.nc")
    xr.testing.assert_equal(back, opened)
    assert Attributes.read(back.attrs).as_stored() == opened.attrs
    assert back.msbench.leaderboard().equals(opened.msbench.leaderboard())
    xr.testing.assert_equal(msbench.merge([back])[list(opened)], opened.load())


def test_a_cube_that_grows_while_it_is_opened_is_not_taken_for_damaged(cube, monkeypatch):
    msbench.merge([msbench.open(cube).isel(size=[0])], "other.zarr")
    check = Reader.damage

    def swap_then_check(reader):
        monkeypatch.setattr(Reader, "damage", check)
        cube.rename("old.zarr")
        Path("other.zarr").rename(cube)
        return check(reader)

    monkeypatch.setattr(Reader, "damage", swap_then_check)
    assert msbench.open(cube).sizes["size"] == 1


@pytest.mark.parametrize("part", ["first", "status", "reason", "seconds"])
def test_mending_keeps_what_is_intact_of_algorithms_that_are_no_longer_named(cube, finished, part):
    remove(cube / part / "c/0/0/0/0")
    mended = run_here(scenario(algorithms={"mean": {}}), cube, retry=True)
    xr.testing.assert_equal(mended["error"], msbench.open(finished)["error"])
    assert (mended["status"] == 1).all()
    [cause] = mended.msbench.failures().itertuples()
    assert (cause.algorithm, cause.runs, "lost to damage" in cause.message) == ("oracle", 12, True)
    assert msbench.plan(scenario(), cube, retry=True).n_todo == 12
    xr.testing.assert_equal(values(run_here(scenario(), cube, retry=True)), values(finished))
