"""Runs the examples in README.md and docs/, and checks the names that the pages show.

A page's blocks run in order, in an empty folder, with one Python namespace. Each needs a language:
`python` and `sh` run, `toml` is validated as a scenario, `yaml` is parsed, and `text` is for output
and formulas. A comment directly before a block can mark it, one mark a line:

    <!-- test
    long
    given: msbench simulate --out prices.csv
    -->

    long             runs only under `-m long`; later blocks that need it must be long too
    given: COMMAND   first makes something that the page assumes the reader has
    data: PATH ...   first copies these from $MSBENCH_SHARED/data; skipped where that is unset
    file: NAME       the reader saves this block under that name
    fragment: WHY    TOML that is no whole scenario, so it is only parsed
    not run: WHY     only its names, options and syntax are checked; reported as a skip
"""

import ast
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
import typer
import xarray as xr
import yaml

import msbench
from msbench.cli import build_app
from tests.doc_pages import ROOT, commands, read_page, read_pages

PAGES = read_pages()
BLOCKS = [block for page in PAGES for block in page.blocks]
COMMANDS = typer.main.get_command(build_app()).commands
PACKAGES = [each.name for each in pkgutil.walk_packages(msbench.__path__, "msbench.") if each.ispkg]

# Programs that no test can run as printed. `check_command` does the nearest thing.
NOT_RUN = {
    "python3": "the tests already run in an environment",
    ".": "the environment is already active",
    "pip": "it needs a package index; .ci/run installs the project",
    "sphinx-build": ".ci/run builds the site",
    "pytest": "it would run these tests again",
    "asv": "it takes up to half an hour, and writes to the home folder",
    "bench/compare": "it builds two commits; tests/bench runs it on a toy project",
    "bench/history": "the same",
}
# What looks like one of our names in prose, and is not.
OTHERS_OPTIONS = {"--lifetime", "--worker-class"}  # of a Dask worker
NOT_PYTHON = {"cube", "cluster", "filter", "BRK", "SPY"}  # variables, array keys, tickers
FILE_SUFFIXES = {"csv", "gz", "graphml", "html", "json", "md", "npz", "py", "toml", "txt", "zarr"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


# Running the examples


def sessions():
    for page in PAGES:
        if any(block.language != "text" for block in page.blocks):
            yield pytest.param(page, False, id=page.name)
        if any(block.marked("long") for block in page.blocks):
            yield pytest.param(page, True, id=f"{page.name}-long", marks=pytest.mark.long)


@pytest.mark.parametrize(("page", "long"), list(sessions()))
def test_the_examples_run(page, long, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, without_data = {"__name__": "__main__"}, []
    for block in page.blocks:
        if block.marked("not run") or (block.marked("long") and not long):
            continue
        if block.marked("data") and "MSBENCH_SHARED" not in os.environ:
            without_data.append(block.where)
            continue
        try:
            run_block(block, namespace, cli)
        except Exception as error:
            error.add_note(f"in the example at {block.where}")
            raise
    if page.name in OUTCOMES:
        OUTCOMES[page.name](namespace, cli)
    if without_data:
        pytest.skip(f"MSBENCH_SHARED is unset, so {', '.join(without_data)} did not run")


def skip_without_skfolio(block):
    """The `rivals` extra leaves it out on the newest Python."""
    if "from skfolio" in block.code:
        pytest.importorskip("skfolio")


def run_block(block, namespace, cli):
    skip_without_skfolio(block)
    for path in " ".join(block.marked("data")).split():
        shutil.copy(ROOT / os.environ["MSBENCH_SHARED"] / "data" / path, ".")
    for script in block.marked("given"):
        run_script(script, cli)
    for name in block.marked("file"):
        Path(name).write_text(block.code, "utf-8")

    if block.language == "python":
        exec(compile(block.code, f"<{block.where}>", "exec"), namespace)
    elif block.language == "sh":
        run_script(block.code, cli)
    elif block.language == "toml" and not block.marked("fragment"):
        assert msbench.plan(tomllib.loads(block.code), "unwritten.zarr").n_runs


def run_script(script, cli):
    for program, *arguments in commands(script):
        if program == "msbench":
            result = cli(*arguments)
            assert result.code == 0, f"msbench {shlex.join(arguments)}\n{result.out}{result.err}"
        elif program not in NOT_RUN:
            subprocess.run(
                [sys.executable if program == "python" else program, *arguments], check=True
            )


def worked_session(namespace, cli):
    cube = namespace["cube"]
    assert cube.msbench.counts()["ok"].values.tolist() == [40] * 5
    assert namespace["gaps"]["significant"].sel(algorithm="ceiling")
    assert cube.msbench.published_distance()["replica"].sum() == 2
    assert all(Path(name).stat().st_size for name in ("by-ics.csv", "accuracy.pdf", "study.html"))


def tuned_table(namespace, cli):
    assert (namespace["cube"]["status"] == 1).all()
    assert namespace["tuned"]["algorithm"].values.tolist() == ["turbulence", "mixture"]
    assert "\\textbf" in Path("table.tex").read_text()


def entered_suites(namespace, cli):
    if Path("risk-v1.zarr").exists():  # The suites run only in the long pass.
        assert (msbench.open("risk-v1.zarr")["status"] == 1).all()
        assert "Mine" in Path("risk-v1.html").read_text("utf-8")
        mine = msbench.open("states-v1.zarr").sel(algorithm="Mine")
        assert (mine["status"] == 1).all()
        tripled = mine.sel(dataset="volatility-3", mode="hindsight")
        assert tripled["ari"].mean() > 0.3
        assert 0 < tripled["claims_states"].mean() < 1  # The judge passes only its better labels.
        assert mine["false_claim"].mean() < 0.07
        assert "On the planted data" in Path("states-v1.html").read_text("utf-8")


# What a page must leave behind, beyond running without an error.
OUTCOMES = {
    "docs/guides/notebook.md": tuned_table,
    "docs/guides/analyse.md": worked_session,
    "docs/guides/suites.md": entered_suites,
}


def test_outcomes_belong_to_pages():
    assert set(OUTCOMES) <= {page.name for page in PAGES}


# Checking what is shown, whether or not it runs


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.where)
def test_a_block_is_well_formed(block):
    skip_without_skfolio(block)
    unrun = block.marked("not run")
    if block.language == "python":
        for name in imported_names(block.code):
            pkgutil.resolve_name(name)
    elif block.language == "sh":
        for words in commands(block.code):
            check_command(words, whole=True)
            if words[0] in NOT_RUN:
                unrun.append(f"{words[0]}: {NOT_RUN[words[0]]}")
    elif block.language == "toml":
        tomllib.loads(block.code)
    elif block.language == "yaml":
        yaml.safe_load(block.code)
    else:
        assert block.language == "text", "fence it as python, sh, toml, yaml or text"
    if unrun:
        pytest.skip(f"{block.where} is checked, but not run: {'; '.join(dict.fromkeys(unrun))}")


@each_page
def test_commands_in_prose_exist(page, cli, tmp_path, monkeypatch):
    """Most stand for whole studies, or need a cluster, so `run` only plans them."""
    monkeypatch.chdir(tmp_path)
    for words in commands_in_prose(page):
        check_command(words, whole=False)
        if words[:2] == ["msbench", "run"] and re.fullmatch(r"[a-z][\w-]*", "".join(words[2:3])):
            result = cli(*words[1:], "--dry-run")
            assert result.code == 0, result.err


@pytest.mark.long
@each_page
def test_pytest_commands_select_tests(page):
    scripts = [block.code for block in page.blocks if block.language == "sh"]
    for words in commands("\n".join(scripts)) + commands_in_prose(page):
        if words[0] == "pytest":
            subprocess.run([sys.executable, "-m", *words, "--co", "-qq"], cwd=ROOT, check=True)


@each_page
def test_options_in_prose_exist(page):
    """An option shown alone must belong to a command that its page names, if it names any."""
    named = re.findall(r"msbench ([a-z]+)", page.text)
    known = OTHERS_OPTIONS.union(*map(options_of, set(named) & set(COMMANDS) or COMMANDS))
    shown = [span for span in page.spans if span.startswith("--")]
    assert set(options_in(" ".join(shown).split())) - known == set()


@each_page
def test_dotted_names_resolve(page):
    for name in re.findall(r"(?<![\w./-])msbench(?:\.\w+)*[.:]\w+(?:\.\w+)*", page.text):
        assert resolves(name), name

    assert msbench.open  # Loading it registers the accessor.
    for name in re.findall(r"[\w)\]]\.msbench\.(\w+)", page.text):
        assert hasattr(xr.Dataset.msbench, name), name

    # The rest belong to a library, or are short for one of ours, as `tasks.TASKS` is.
    for span in page.spans:
        if found := re.match(r"([A-Za-z_]\w*)(?:\.(\w+))+(:\w+)?(?=$|\()", span):
            name, first = found[0], found[1]
            if first not in NOT_PYTHON and found[2] not in FILE_SUFFIXES:
                homes = ["msbench", *PACKAGES]
                assert resolves(name) or any(resolves(f"{home}.{name}") for home in homes), name


def resolves(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def imported_names(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def commands_in_prose(page):
    starts = tuple(f"{program} " for program in ("msbench", *NOT_RUN))
    return [words for span in page.spans if span.startswith(starts) for words in commands(span)]


def options_in(words):
    return [word.partition("=")[0] for word in words if re.match(r"--\w", word)]


def options_of(name):
    parameters = COMMANDS[name].params
    return {"--help"}.union(*(each.opts + each.secondary_opts for each in parameters))


def check_command(words, whole):
    """In prose a command need not be `whole`: it may lack arguments, or hold placeholders."""
    program, *arguments = words
    if program == "msbench" and arguments != ["--help"]:
        name, *arguments = arguments
        assert name in COMMANDS, f"msbench has no command {name}"
        assert set(options_in(arguments)) - options_of(name) == set(), shlex.join(words)
        if whole and "--help" not in arguments:
            COMMANDS[name].make_context(name, arguments)
    elif program == "pip":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        for extras in re.findall(r"\[(.*?)\]", " ".join(arguments)):
            assert set(extras.split(",")) <= set(project["optional-dependencies"])
    elif program == "pytest":
        for path in (word for word in arguments if word.startswith("tests")):
            assert (ROOT / path.partition("::")[0]).exists(), path
    elif program == "asv":
        import_module("asv.commands").make_argparser()[0].parse_args(arguments)
    elif program.startswith("bench/"):
        usage = subprocess.check_output([ROOT / program, "--help"], text=True)
        assert all(option in usage for option in options_in(arguments))
    elif program == "sphinx-build":
        options = import_module("sphinx.cmd.build").get_parser().parse_args(arguments)
        assert (ROOT / options.sourcedir / "conf.py").exists()
    elif program == "python3":
        assert arguments[:2] == ["-m", "venv"], "write `python` for a command that should run"
    elif program == ".":
        assert arguments == [".venv/bin/activate"]


# The net itself


def test_the_site_refuses_broken_links(tmp_path):
    docs = tmp_path / "docs"
    shutil.copytree(ROOT / "docs/static", docs / "static")
    shutil.copy(ROOT / "docs/conf.py", docs)
    front_page = (ROOT / "docs/index.md").read_text("utf-8").partition("```{toctree}")[0]
    (docs / "index.md").write_text(front_page + "```{toctree}\npage\n```\n")
    (docs / "page.md").write_text("# Page\n\n[A file](no-file.toml), ![a figure](no-figure.png)\n")
    links = ("docs/page.md#page", "docs/page.md#no-anchor", "docs/no-page.md")
    (tmp_path / "README.md").write_text("# Title\n\n" + " ".join(f"[a]({to})" for to in links))

    command = [sys.executable, "-m", "sphinx", "-W", "-q", docs, tmp_path / "site"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 1
    assert result.stderr.count("WARNING") == 4, result.stderr
    assert all(f"no-{name}" in result.stderr for name in ("file", "figure", "anchor", "page"))


@pytest.mark.parametrize(
    "text",
    [
        "```\nmsbench list\n```",
        "```sh\nmsbench lisp\n```",
        "```python\nfrom msbench.states import Gone\n```",
        "<!-- test lnog -->\n```sh\nmsbench list\n```",
        "<!-- test long -->\nProse.",
        "See `msbench.gone.thing`.",
        "See msbench.states:Gone.",
        "See `cube.msbench.gone()`.",
        "See `tasks.GONE`.",
        "See `msbench status CUBE --seeds 1`.",
        "| `msbench status` |\n|---|\n| `--seeds N` |",
    ],
)
def test_a_stale_or_unclassified_example_fails(text):
    def check():
        page = read_page("page.md", text)
        for block in page.blocks:
            test_a_block_is_well_formed(block)
        for words in commands_in_prose(page):
            check_command(words, whole=False)
        test_options_in_prose_exist(page)
        test_dotted_names_resolve(page)

    with pytest.raises((AssertionError, AttributeError)):
        check()
