"""A relay on loopback that counts round trips, and can lose connections as a NAT does."""

import itertools
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        number = self.server.accepted = next(self.server.numbers)
        with socket.create_connection(self.server.behind) as server, suppress(ConnectionError):
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            last = server
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    if number <= self.server.lost_up_to:
                        continue
                    if source is client and last is server:
                        self.server.round_trips += 1
                    last = source
                    (server if source is client else client).sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64
    round_trips = accepted = lost_up_to = 0

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind = "127.0.0.1", port
        self.port = self.server_address[1]
        self.numbers = itertools.count(1)

    def lose_connections(self):
        """From now on, pass nothing on over those that are open."""
        self.lost_up_to = self.accepted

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
