"""Opening a report in a real browser, at a desk's width and a phone's."""

import json
import os
import shutil
import signal
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue
from threading import Thread

import pytest

WIDTHS = (1000, 390)
BROWSERS = {"chromium": ("chromium",), "firefox": ("firefox-esr", "firefox")}

_HOST = """<!doctype html><body><script>
  const seen = {};
  for (const width of %s) {
    const frame = document.createElement("iframe");
    document.body.append(Object.assign(frame, { src: "/report", width, height: 800 }));
  }
  addEventListener("message", ({ data }) => {
    seen[data.width] = data;
    if (Object.keys(seen).length === frames.length) {
      fetch("/seen", { method: "POST", body: JSON.stringify(seen) });
    }
  });
</script>"""
_LISTEN = """<head><script>
  const faults = [];
  addEventListener("error", (event) => faults.push(event.message));
  addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
  addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
</script>"""
_RUN = """<script>%s
  probe().catch((error) => void faults.push(`${error} ${error.stack}`))
    .then((seen) => parent.postMessage({ ...seen, faults, width: innerWidth }));
</script>"""


def program(*names):
    """The first that is installed. Only CI must have one."""
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return found


def probe_page(browser, html, probe, profile):
    """What the script's `async function probe()` returns at each width, with the page's faults."""
    executable, results = program(*BROWSERS[browser]), Queue()
    pages = {
        "/": _HOST % json.dumps(WIDTHS),
        "/report": html.replace("<head>", _LISTEN, 1) + _RUN % probe,
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(pages.get(self.path, "").encode())

        def do_POST(self):
            if self.path == "/seen":
                results.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        flags = (_chromium if browser == "chromium" else _firefox)(profile, server.server_port)
        command = [executable, "--headless", *flags, f"http://127.0.0.1:{server.server_port}/"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        home = os.environ | {"HOME": str(profile)}
        with subprocess.Popen(command, env=home, start_new_session=True, **quiet) as process:
            try:
                return {int(width): seen for width, seen in results.get(timeout=240).items()}
            finally:
                os.killpg(process.pid, signal.SIGKILL)
                server.shutdown()


# The test's server is each browser's proxy too, so that nothing leaves the machine.


def _chromium(profile, port):
    return [
        *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(f"--proxy-server=127.0.0.1:{port}", f"--user-data-dir={profile}"),
        *("--remote-debugging-port=0", "--window-size=1500,900"),  # the first keeps it open
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]


def _firefox(profile, port):
    settings = {
        "network.proxy.type": 1,
        **{f"network.proxy.{kind}": "127.0.0.1" for kind in ("http", "ssl")},
        **{f"network.proxy.{kind}_port": port for kind in ("http", "ssl")},
        "network.proxy.failover_direct": False,
        "network.proxy.allow_bypass": False,
        "network.dns.disabled": True,
        "network.captive-portal-service.enabled": False,
        "network.connectivity-service.enabled": False,
        "datareporting.policy.dataSubmissionEnabled": False,
    }
    lines = (f"user_pref({json.dumps(key)}, {json.dumps(to)});" for key, to in settings.items())
    (profile / "user.js").write_text("\n".join(lines))
    return ["--no-remote", "--profile", str(profile)]
