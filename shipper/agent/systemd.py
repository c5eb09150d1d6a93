"""Tells systemd that the agent is ready, reloading or alive."""

import os
import socket
from contextlib import suppress


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with (
            suppress(OSError),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as client,
        ):
            client.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)
