"""A real SMTP server and a webhook on loopback. Each has its address before it listens."""

import json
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
    @property
    def url(self):
        return f"mailto://127.0.0.1:{self.port}?from={SECRET}@example.org&to=a@example.org,b@example.org"

    async def handle_DATA(self, server, session, envelope):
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
    status = 200

    @property
    def url(self):
        return f"json://user:{SECRET}@127.0.0.1:{self.port}/hook/{SECRET}"

    def __enter__(self):
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if (status := hook.status) == 200:
                    hook.append((sent["title"], sent["message"]))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
