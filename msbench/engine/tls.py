"""TLS for Dask, with sockets whose failure does not spread to the others.

From Python 3.13, a socket that the peer has closed can leave an error in OpenSSL's queue. The next
healthy socket on that thread is then taken for broken, and Dask keeps all of its sockets on one
thread. See https://github.com/python/cpython/issues/148594.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
import distributed


@contextmanager
def _clearing_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not isinstance(error, ssl.SSLError):
            # Python has no call for it, but empties the queue when it refuses a list of ciphers.
            with suppress(ssl.SSLError):
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")
        raise


class _Socket(ssl.SSLSocket):
    do_handshake = _clearing_errors()(ssl.SSLSocket.do_handshake)
    read = _clearing_errors()(ssl.SSLSocket.read)
    send = _clearing_errors()(ssl.SSLSocket.send)


def _with_our_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments.get("ssl_context"):
        context.sslsocket_class = _Socket
    return arguments


class Security(distributed.Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_listen_args(role))


class Worker(distributed.Worker):
    """For `dask worker --worker-class`, as that command makes its own `Security`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        _with_our_sockets(self.connection_args)

    async def listen(self, *args: Any, **options: Any) -> Any:
        return await super().listen(*args, **_with_our_sockets(options))


def configured() -> Security | None:
    """Return the certificates in Dask's configuration, if it names any."""
    return Security() if dask.config.get("distributed.comm.tls.ca-file", None) else None


def one_off_keys(folder: Path) -> Security:
    """Make a key and its certificate, as files in `folder` that jobs can read."""
    made = Security.temporary()
    cert, key = folder / "cert.pem", folder / "key.pem"
    cert.write_text(made.tls_ca_file)
    key.touch(0o600)
    key.write_text(made.tls_worker_key)
    files = {
        f"tls_{role}_{file.stem}": str(file)
        for role in ("client", "scheduler", "worker")
        for file in (cert, key)
    }
    return Security(require_encryption=True, tls_ca_file=str(cert), **files)
