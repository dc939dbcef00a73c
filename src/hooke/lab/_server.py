"""Serving the lesson to this computer alone."""

import os
import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import marimo
import uvicorn


def serve(port: int | None, open_browser: bool) -> None:
    """Run until interrupted."""
    notebook = Path(__file__).with_name("_app.py")
    app = marimo.create_asgi_app(quiet=True).with_app(path="", root=str(notebook)).build()
    with socket.create_server(("127.0.0.1", port or 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        print(f"The lab is at {address}. Ctrl-C stops it.", flush=True)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    os._exit(0)  # each open page has a kernel thread that would never end
