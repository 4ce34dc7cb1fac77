"""A receiver of webhooks, on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_c2VjcmV0LWZvci10ZXN0cy1vbmx5LTAxMjM0NTY3ODk="
HANG = None


@contextmanager
def receiving():
    """Verifies each call, and answers from `answers` and then with 204."""
    released = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            event = Webhook(SECRET).verify(body, dict(self.headers))
            server.calls.append((self.headers["webhook-id"], event, self.path))
            if (status := next(server.answers, 204)) is HANG:
                released.wait(60)
                return
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", server.retry_after)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.answers, server.retry_after = [], iter([]), "soon"
        hook = {"url": f"http://127.0.0.1:{server.server_port}/hook", "secret": SECRET}
        server.projects = {"default": {"webhooks": {"portal": hook}}}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        released.set()
        server.shutdown()
