"""The listening socket, which needs a token unless it is on loopback."""

import ipaddress
import socket

from common.errors import InputError

TOKEN_VARIABLE = "RETINA_API_TOKEN"


def open_listener(host: str, port: int, *, has_token: bool) -> socket.socket:
    """Bind to the address that `host` resolves to, which is the address that is checked."""
    if not 0 <= port < 2**16:
        raise InputError(f"expected a port from 0 to {2**16 - 1}, got {port}")
    try:
        # IPv4 first, which is what clients of `localhost` try most often.
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not (has_token or ipaddress.ip_address(address[0]).is_loopback):
            raise InputError(
                f"host {host!r} is not a loopback address, so it needs a bearer token; "
                f"set {TOKEN_VARIABLE}"
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on host {host!r}, port {port}: {error}") from error
