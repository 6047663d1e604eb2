"""The HTTP client for a server that a study names, such as a teacher or a retriever."""

import ipaddress

import httpx

from cotrain.config.credentials import bearer


def http_client(url: str, key: str | None, timeout: float) -> httpx.Client:
    """Return a client that sends `key`. It follows the proxy variables, except to this machine."""
    # A connection that idles through a training step is closed by the server anyway.
    limits = httpx.Limits(max_keepalive_connections=0)
    # A proxy could not reach this machine, and would read the key. With a transport, none is used.
    direct = httpx.HTTPTransport(limits=limits) if _is_this_machine(httpx.URL(url).host) else None
    return httpx.Client(headers=bearer(key), timeout=timeout, limits=limits, transport=direct)


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
