"""A real SMTP server and a webhook on loopback. Each has its address before it listens."""

import json
import time
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from aiosmtpd.controller import Controller

from tests.servers import free_port

SECRET = "s3cretT0ken"


class Receiver(list):
    """Holds the title and body of each message that it has taken."""

    def __init__(self):
        self.port = free_port()

    @property
    def titles(self):
        return [title.removeprefix("hydrowatch: ") for title, _ in self]


class Mailbox(Receiver):
    """Holds what has come for b@example.org, and lists every delivery in ``delivered``."""

    def __init__(self):
        super().__init__()
        self.refused, self.delivered = set(), []

    @property
    def url(self):
        return f"mailto://127.0.0.1:{self.port}?from={SECRET}@example.org&to=a@example.org,b@example.org"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused:
            return "550 5.1.1 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.delivered += envelope.rcpt_tos
        if envelope.rcpt_tos == ["b@example.org"]:
            mail = message_from_bytes(envelope.content, policy=policy.default)
            assert mail.get_content_type() == "text/plain"
            self.append((mail["subject"], mail.get_content().replace("\r\n", "\n").strip()))
        return "250 OK"

    def __enter__(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port)
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()


class Webhook(Receiver):
    status, delay_s, tls = 200, 0, None

    @property
    def url(self):
        return f"json://user:{SECRET}@127.0.0.1:{self.port}/hook/{SECRET}"

    def __enter__(self):
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if (status := hook.status) == 200:
                    hook.append((sent.get("title"), sent.get("message")))
                hook.path, hook.sent = self.path, sent
                time.sleep(hook.delay_s)
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
        Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
