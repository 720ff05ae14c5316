"""A relay on loopback that counts round trips."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        with socket.create_connection(self.server.behind) as server, suppress(ConnectionError):
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            last = server
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    if source is client and last is server:
                        self.server.round_trips += 1
                    last = source
                    (server if source is client else client).sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    round_trips = 0

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind = "127.0.0.1", port
        self.port = self.server_address[1]

    def count(self, function):
        """How often, during the call, a client spoke after the server had."""
        before = self.round_trips
        function()
        return self.round_trips - before


@contextmanager
def relay_to(port):
    with Relay(port) as relay:
        thread = threading.Thread(target=relay.serve_forever, args=[0.01])
        thread.start()
        try:
            yield relay
        finally:
            relay.shutdown()
            thread.join()
