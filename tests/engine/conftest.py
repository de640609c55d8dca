import io
import logging

import pytest
from distributed import Client

from msbench.tasks import TASKS
from tests.engine.toy import ADDRESS


@pytest.fixture(autouse=True)
def _toy_task_in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.setitem(TASKS, "toy", ADDRESS)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def client():
    """A user's own cluster: one worker process with little memory."""
    with Client(
        n_workers=1,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
    ) as client:
        yield client


@pytest.fixture
def said(monkeypatch):
    """Returns what msbench has logged. Dask's clusters silence the handler of `caplog`."""
    text = io.StringIO()
    monkeypatch.setattr(logging.getLogger("msbench"), "handlers", [logging.StreamHandler(text)])
    return text.getvalue
