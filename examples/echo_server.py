"""The back end that the other examples call, standing in for a database or a cache."""

import itertools
import socket
import threading
from contextlib import suppress

Address = tuple[str, int]


def start() -> Address:
    """Serve on loopback until the process ends. Each line comes back after a connection number."""
    listener = socket.create_server(("127.0.0.1", 0))

    def answer(conn: socket.socket, number: int) -> None:
        with suppress(ConnectionError), conn, conn.makefile("rb") as lines:
            for line in lines:
                conn.sendall(b"%d %s" % (number, line))

    def accept() -> None:
        for number in itertools.count(1):
            conn, _ = listener.accept()
            threading.Thread(target=answer, args=(conn, number), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    host, port = listener.getsockname()
    return host, port


def ask(conn: socket.socket, text: str) -> tuple[int, str]:
    """Send one line, and return the connection's number and the echo."""
    if "\n" in text:  # its second reply would be read by the connection's next borrower
        raise ValueError("a request is one line")
    conn.sendall(f"{text}\n".encode())
    with conn.makefile("rb") as lines:
        return read_reply(lines.readline())


def read_reply(line: bytes) -> tuple[int, str]:
    if not line.endswith(b"\n"):
        raise ConnectionError("the back end closed the connection")
    number, text = line[:-1].decode().split(" ", 1)
    return int(number), text
