"""Rules that hold for every command."""

import json
import os
import pty
import subprocess
import sys
import unicodedata

import pytest
from typer.main import get_command

from msbench._terminal import printable
from msbench.cli import build_app
from tests.workflows.prices import market, prices_of, save

CODES = "\x1b]0;title\x07\x1b[2J\x9b31m\x08\u202e"


def is_plain(text):
    controls = {each for each in text if unicodedata.category(each) in ("Cc", "Cf")}
    return controls <= {"\n"}


@pytest.mark.parametrize("name", get_command(build_app()).commands)
def test_an_option_that_takes_one_value_is_refused_twice(cli, name):
    for option in get_command(build_app()).commands[name].params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag):
            flag = option.opts[0]
            result = cli(name, flag, "1", f"{flag}=2")
            assert (result.code, f"{flag} takes one value" in result.err) == (2, True), result.err
    assert cli(name, "--help", "--help").code == 0


def test_names_reach_the_terminal_as_text_in_results_notes_and_errors(cli, tmp_path):
    prices = prices_of(market()[0])
    prices["flat"] = 1.0
    path = save(prices.add_suffix(CODES + "x"), tmp_path / "p.csv")
    done = cli("graph", path, "--method", "mst", "--out", tmp_path / "out")
    refused = cli("regress", path, "--target", "none", "--out", tmp_path / "other")
    misspelt = cli("graph", f"--{CODES}")
    assert (done.code, refused.code, misspelt.code) == (0, 2, 2)
    for text in (done.out, done.err, refused.err, misspelt.err):
        assert is_plain(text)
    assert "[2J" in done.err
    assert "[2J" in refused.err


def test_a_traceback_is_plain_too(cli, monkeypatch):
    def broken(task):
        raise RuntimeError(CODES)

    monkeypatch.setattr("msbench.workflows.listing.listing", broken)
    result = cli("list")
    assert result.code == 1
    assert "RuntimeError: \\u001b]0;title" in result.err
    assert is_plain(result.err)


def test_json_stays_json():
    assert json.loads(printable(json.dumps(CODES, ensure_ascii=False))) == CODES


def test_the_progress_bar_keeps_its_own_codes_and_no_others():
    script = (
        "from msbench._progress import progress; from msbench._terminal import plain_output\n"
        f"with plain_output(), progress({CODES!r}, 1) as advance: print({CODES!r}); advance(1)"
    )
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [sys.executable, "-c", script], stdout=terminal, stderr=terminal, env=environment
    )
    shown = os.read(reader, 65536).decode()
    os.close(reader), os.close(terminal)
    assert "\x1b[?25l" in shown
    assert "\\u001b[2J" in shown
    assert "\x1b[2J" not in shown
