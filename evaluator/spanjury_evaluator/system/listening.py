"""A port for one of our proxies."""

import os
import socket

from spanjury_collector.errors import UserError


def listen_on_loopback(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UserError(
            "cannot listen on port {port}: {reason}",
            port=port,
            reason=os.strerror(error.errno or 0),
        ) from None
