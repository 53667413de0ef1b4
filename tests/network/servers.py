"""What may stand between a client and its hub, each on loopback."""

import base64
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from tests.deploy import guide

PASSWORD = "p@ss word"
_SIGN_IN = b"Proxy-Authorization: Basic " + base64.b64encode(f"me:{PASSWORD}".encode())


class ForwardProxy(socketserver.ThreadingTCPServer):
    """Wants a password, and leads to one port of this machine, whatever host is asked for.

    So a made-up host name is reached only through it. `asked` has each connection's first request.
    """

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.port, self.asked = port, []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"http://me:p%40ss%20word@{self.address}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _ProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := self.request.recv(1)):
            head += byte
        self.server.asked.append(head.decode().partition(" HTTP/")[0])
        if _SIGN_IN not in head:
            self.request.sendall(b"HTTP/1.1 407 Sign In\r\nContent-Length: 0\r\n\r\n")
            return
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.port)) as hub:
            if head.startswith(b"CONNECT"):
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                method, url, rest = head.split(b" ", 2)
                rest = rest.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
                hub.sendall(b"%s /%s %s" % (method, url.split(b"/", 3)[3], rest))
            other = {hub: self.request, self.request: hub}
            while True:
                ready = select.select(list(other), [], [])[0][0]
                data = ready.recv(65536)
                if not data:
                    return
                other[ready].sendall(data)


@contextmanager
def nginx(program, folder, directives, listen=""):
    """Gives the port of a real nginx whose one server has these directives."""
    with socket.socket() as reserved:
        # Bound but not listening, so that only nginx can take the port meanwhile.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        server = f"server {{ listen 127.0.0.1:{port} {listen}; {directives} }}"
        with guide.running_nginx(program, folder, port, server):
            yield port
