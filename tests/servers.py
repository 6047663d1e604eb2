"""An OpenAI-compatible endpoint on loopback, whose replies a test decides."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):  # a client that has given up on its batch hangs up
        pass


@contextmanager
def endpoint(reply):
    """Yields the URL and the bodies of its requests. A `reply` that is a number is a status."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            said = reply(body)
            answer = {
                "choices": [{"message": {"content": said}}],
                "usage": {"completion_tokens": 7},
            }
            self.send_response(said if isinstance(said, int) else 200)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", seen
        finally:
            server.shutdown()
