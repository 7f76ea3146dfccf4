"""The Streamlit server, with safe settings, behind the guard."""

import json
import os
import signal
import socket
import sys
import threading

import streamlit as st
import uvicorn
from streamlit.web.bootstrap import load_config_options

from spanjury_collector.gc_tuning import collect_rarely
from spanjury_dashboard.guard import Guard
from spanjury_dashboard.launch import Access, Tls

CJK = '"PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC"'

# These win over any config.toml of the user's.
OPTIONS = {
    "global.developmentMode": False,
    "global.disableWidgetStateDuplicationWarning": True,
    "browser.gatherUsageStats": False,
    "logger.level": "warning",
    "server.headless": True,
    "server.showEmailPrompt": False,
    "server.fileWatcherType": "none",
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "server.baseUrlPath": "",
    "server.maxUploadSize": 1000,
    "runner.postScriptGC": False,
    "client.toolbarMode": "viewer",
    "client.showErrorDetails": "none",
    "client.showErrorLinks": "false",
    "theme.font": f'"Source Sans", {CJK}, sans-serif',
    "theme.baseFontSize": 15,
    "theme.baseRadius": "7px",
    "theme.showWidgetBorder": True,
    "theme.light.primaryColor": "#4f46e5",
    "theme.light.backgroundColor": "#f6f7f9",
    "theme.light.secondaryBackgroundColor": "#ffffff",
    "theme.light.textColor": "#1a2030",
    "theme.light.borderColor": "#e0e3ea",
    "theme.dark.primaryColor": "#7c7ff5",
    "theme.dark.backgroundColor": "#0f1218",
    "theme.dark.secondaryBackgroundColor": "#181c25",
    "theme.dark.textColor": "#e5e8ef",
    "theme.dark.borderColor": "#2b313e",
}


def _draw() -> None:
    from spanjury_dashboard.app import main

    main()


def _warm_up() -> None:
    from spanjury_dashboard.app import warm_up

    warm_up()


def serve(listener: socket.socket, access: Access, tls: Tls | None = None) -> None:
    """Serve on an open socket until a signal comes."""
    collect_rarely()
    app = st.App(_draw)
    load_config_options(OPTIONS)
    # The pages load while the first browser is still fetching Streamlit's scripts.
    threading.Thread(target=_warm_up, daemon=True).start()
    config = uvicorn.Config(
        Guard(app, access),
        log_level="error",
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=1,
        ssl_certfile=tls[0] if tls else None,
        ssl_keyfile=tls[1] if tls else None,
    )
    uvicorn.Server(config).run([listener])


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    orders = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    serve(socket.socket(fileno=orders["fd"]), Access(*orders["access"]), orders["tls"])
