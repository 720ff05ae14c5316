"""Connections whose `close` returns only when the server has ended the session."""

import os
import socket
from contextlib import suppress

import psycopg


class Connection(psycopg.Connection):
    def close(self):
        if not self.closed:
            with socket.socket(fileno=os.dup(self.fileno())) as copy, suppress(OSError):
                super().close()
                copy.settimeout(10)
                copy.recv(1)


connect = Connection.connect
