"""A way for the Stop button to reach an experiment while the notebook's kernel is busy.

A kernel reads a widget's clicks only between cells. So the button also calls a secret address on
127.0.0.1, where a thread listens. A browser on another machine has only the kernel's way.
"""

from collections.abc import Callable
from html import escape
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import compare_digest, token_urlsafe
from threading import Thread
from typing import Any

#: The CSS class of the button.
BUTTON = "flatdist-stop"


class Switch:
    """Calls `action` whenever its address gets a POST, until it is closed."""

    def __init__(self, action: Callable[[], None]) -> None:
        path = f"/{token_urlsafe()}"

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                if known := compare_digest(self.path.encode(), path.encode()):
                    action()
                self.send_response(HTTPStatus.NO_CONTENT if known else HTTPStatus.NOT_FOUND)
                self.end_headers()

            def log_message(self, *_: Any) -> None:
                """Keep requests out of the notebook."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}{path}"
        Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    @property
    def html(self) -> str:
        """Markup that ties the button in the same box to the address.

        A widget's script elements are not run, but its handlers are.
        """
        script = (
            f"this.closest('.widget-box').querySelector('.{BUTTON}').onclick = () => "
            f"fetch('{self.url}', {{method: 'POST', mode: 'no-cors'}}).catch(() => {{}})"
        )
        return f'<iframe hidden srcdoc="" onload="{escape(script)}"></iframe>'

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
