import pytest
from filelock import FileLock


@pytest.fixture(scope="session")
def arviz(tmp_path_factory):
    # Its first import of the day writes a file, and fails if another worker does so too.
    with FileLock(tmp_path_factory.getbasetemp().parent / "arviz.lock"):
        return pytest.importorskip("arviz")
