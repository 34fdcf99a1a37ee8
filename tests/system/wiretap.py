"""A loopback relay that keeps every byte sent to the server behind it."""

import socket
import socketserver
import threading
from contextlib import suppress

import h11


class Wiretap(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port):
        """`target_port` is called for each connection, since the server may not have chosen one yet."""
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target_port = target_port
        self.streams = []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def requests(self):
        """The path and body of every whole request."""
        for stream in self.streams:
            rest = bytes(stream)
            while rest:
                parser = h11.Connection(h11.SERVER)
                parser.receive_data(rest)
                request, body = parser.next_event(), b""
                while isinstance(event := parser.next_event(), h11.Data):
                    body += event.data
                if not isinstance(event, h11.EndOfMessage):
                    break
                yield request.target.decode(), bytes(body)
                rest = parser.trailing_data[0]


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.streams.append(kept := bytearray())
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target_port())) as target:
            threading.Thread(target=_pump, args=(target, self.request, bytearray()), daemon=True).start()
            _pump(self.request, target, kept)


def _pump(source, sink, kept):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            kept += data
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
