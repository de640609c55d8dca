import asyncio
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import distributed
import pytest

from msbench.engine import tls


def connected(security):
    """Return the client's and the scheduler's ends of an encrypted connection."""
    near, far = socket.socketpair()
    client = security.get_connection_args("client")["ssl_context"]
    scheduler = security.get_listen_args("scheduler")["ssl_context"]
    with ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(scheduler.wrap_socket, far, server_side=True)
        return client.wrap_socket(near), accepted.result()


@pytest.mark.parametrize("end", [0, 1])
def test_a_closed_socket_breaks_no_other(end):
    """With Dask's own `Security`, this fails on the Pythons that have the fault."""
    security = tls.Security.temporary()
    healthy, doomed = connected(security), connected(security)
    doomed[1 - end].close()
    with doomed[end], pytest.raises(OSError):  # noqa: PT011  Its class varies with Python.
        doomed[end].send(b"lost")
    with healthy[0], healthy[1]:
        healthy[1].setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            healthy[1].recv(4)
        healthy[0].send(b"kept")
        assert healthy[1].recv(4) == b"kept"


def test_a_jobs_worker_has_such_sockets_both_ways():
    async def socket_classes():
        private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
        options = private | {"protocol": "tls://", "security": distributed.Security.temporary()}
        async with (
            distributed.Scheduler(**options) as scheduler,
            tls.Worker(scheduler.address, **options) as worker,
        ):
            contexts = worker.connection_args["ssl_context"], worker.listener.server_args
            return {contexts[0].sslsocket_class, contexts[1]["ssl_options"].sslsocket_class}

    assert asyncio.run(socket_classes()) == {tls._Socket}
