"""Would acting on states have helped? A walk-forward test on a user's own prices."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from msbench import _options
from msbench._parameters import Auto
from msbench.data.rates import read_cash
from msbench.data.tables import Source
from msbench.data.weights import WeightSource
from msbench.errors import InputError, argument
from msbench.notes import Note, collecting, tell
from msbench.portfolio.rules import Rules
from msbench.portfolio.walk_forward import hindsight_experiment, walk_forward
from msbench.tasks.states.method import Method
from msbench.workflows._inputs import file_names, held_first, read_held, read_prices
from msbench.workflows._output import Output, PathName
from msbench.workflows.backtest.findings import FILES, BacktestFindings


def backtest(
    *paths: Source,
    out: PathName,
    method: str | Sequence[str] | None = None,
    states: int | Auto | None = None,
    params: Mapping[str, Any] | None = None,
    seed: int = _options.SEED,
    rules: Rules | None = None,
    weights: WeightSource | None = None,
    weight_column: str | None = None,
    cash: Source | None = None,
    cash_units: _options.CashUnits | None = None,
    cash_column: str | None = None,
    hindsight: bool = False,
    report: bool = True,
    workers: int | None = None,
    verbose: bool = False,
    **reading: Any,
) -> BacktestFindings:
    """Test whether trading on states would have helped, as `msbench backtest` does.

    Parameters
    ----------
    *paths : str, Path or DataFrame
        Files or folders of prices or returns.
    out : str or Path
        The folder for the results.
    method : str or sequence of str, optional
        One method of finding states, or several to compare. The default is "market-hmm".
    states : int or "auto", optional
        The number of states. The default is "auto" for "market-hmm", and otherwise 2.
    params : mapping, optional
        Parameters for every method, or for one with a key such as "jump.switch_penalty".
    seed : int
        Seeds all random choices.
    rules : Rules, optional
        The costs, the windows and the timing of trades.
    weights : str, Path, Series or mapping, optional
        Each asset's fraction of capital, negative where short. That book then stands for the
        market.
    weight_column : str, optional
        The column of `weights` to read, where the names do not settle it.
    cash : str, Path or Series, optional
        Rates on cash.
    cash_units : str, optional
        What those numbers are, as `units` is for `read_cash`.
    cash_column : str, optional
        Their column, where the names do not settle it.
    hindsight : bool
        Whether to add the published 70/30 experiment.
    report : bool
        Whether to write report.html.
    workers : int, optional
        Processes for the refits of built-in methods, as for `walk_forward`. The default is one
        for each core.
    verbose : bool
        Whether to show progress.
    **reading
        Options of the reader, as for `read_history`.

    Returns
    -------
    BacktestFindings
        Each strategy's returns, and their comparison with its baseline's.
    """
    rules = rules or Rules()
    methods = _methods(method, states, params or {}, seed)
    if cash is not None and rules.cash_percent:
        raise InputError(f"give {argument('cash')} or {argument('cash_percent')}, but not both.")
    if cash is None and (cash_units or cash_column):
        option = argument("cash_units" if cash_units else "cash_column")
        raise InputError(f"{option} describes {argument('cash')}; give that too.")
    output = Output("backtest", out, FILES, (*paths, weights, cash))

    with collecting() as notes:
        paced = reading | {"paced_by": partial(held_first, weights, weight_column, reading)}
        book = read_prices(paths, paced, causal=True)
        returns = book.returns
        held = read_held(weights, weight_column, returns, reading)
        rates = rules.cash_returns(returns.index)
        if cash is not None:
            # Nothing is held in the warm-up, so the rates need not reach back over it.
            traded = returns.index[rules.refit_rows(returns.index)[0] - 1 :]
            reading = {name: reading.get(name) for name in ("encoding", "date_order")}
            rates[traded] = read_cash(cash, traded, units=cash_units, column=cash_column, **reading)

        run = partial(walk_forward, weights=held, cash=rates, verbose=verbose)
        results, experiments = {}, {}
        for name, find in methods.items():
            try:
                with collecting(quiet=True):  # The methods share many notes, told once below.
                    # A plug-in may keep state between fits, so it stays in this process.
                    results[name] = run(returns, find, rules, workers=1 if ":" in name else workers)
                    if hindsight:
                        experiments[name] = hindsight_experiment(returns, find, rules, held, rates)
            except InputError as error:
                raise InputError(f"{name}: {error}") if len(methods) > 1 else error from None
        tell(*_merged({name: result.notes for name, result in results.items()}))
    found = BacktestFindings(
        book,
        rates,
        list(map(str, methods.values())),
        results,
        experiments,
        seed,
        source=file_names(paths),
        notes=notes,
    )
    output.publish(found, report)
    return found


def _methods(
    names: str | Sequence[str] | None,
    states: int | Auto | None,
    params: Mapping[str, Any],
    seed: int,
) -> dict[str, Method]:
    names = [names] if isinstance(names, str) else list(names or [_options.STATE_METHOD])
    own: dict[str, dict[str, Any]] = {name: {} for name in ("", *names)}
    if len(own) <= len(names):
        raise InputError(f"{argument('method')} names a method twice.")
    for key, value in params.items():
        owner, _, parameter = key.rpartition(".")
        if owner not in own:
            raise InputError(f"{key} is for {owner}, which is not among {argument('method')}.")
        own[owner][parameter] = value
    methods = {}
    for name in names:
        try:
            methods[name] = Method(name, states, own[""] | own[name], seed)
        except InputError as error:
            if len(names) == 1 or not own[""]:
                raise
            hint = f"Write METHOD.{next(iter(own['']))} to set a parameter of one method."
            raise InputError(f"{name}: {error} {hint}") from None
    return methods


def _merged(by_method: Mapping[str, list[Note]]) -> list[Note]:
    """Keep one of each note that all methods share, and name the method in the rest."""
    shared = set.intersection(*map(set, by_method.values()))
    named = (
        note if note in shared else note.about(method)
        for method, notes in by_method.items()
        for note in notes
    )
    return list(dict.fromkeys(named))
