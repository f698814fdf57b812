"""The pages in a real browser, served from this machine."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from pmprog.report.page import write_report
from pmprog.report.patient import write_forecast_report
from pmprog.report.samples import take
from tests.report import fits

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# A report runs no script, so a second page frames it and writes down what the browser made of it.
PROBE = """<!doctype html><link rel="icon" href="data:,"><pre></pre>
<iframe src="report.html"></iframe><iframe src="forecast.html"></iframe>
<script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [frames[0].document, frames[1].document].map(page => ({
    text: page.body.textContent,
    scripts: page.querySelectorAll("script, [onerror]").length,
    widths: [...page.images].map(image => image.naturalWidth),
    links: [...page.querySelectorAll("[src], [href]")].map(e => (e.src || e.href).slice(0, 5)),
  })))</script>"""


@pytest.fixture
def browser(tmp_path):
    if not (program := next(filter(None, map(shutil.which, NAMES)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Chromium or Chrome on PATH")
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [program, *FLAGS.split(), *root, f"--user-data-dir={tmp_path / 'profile'}"]
    return lambda *rest: subprocess.check_output([*command, *rest], encoding="utf-8", timeout=120)


@pytest.fixture
def server(tmp_path):
    """The address that serves `tmp_path`, and the paths asked of it."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as served:
        threading.Thread(target=served.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}", asked
        served.shutdown()


def test_images_load_nothing_is_fetched_and_names_stay_text(browser, server, awkward, tmp_path):
    write_report(awkward, tmp_path / "report.html")
    write_forecast_report(take(awkward.subjects, np.array([0])), [1], tmp_path / "forecast.html")
    (tmp_path / "probe.html").write_text(PROBE)
    address, asked = server
    shown = re.search("<pre>(.*)</pre>", browser("--dump-dom", f"{address}/probe.html"), re.S)
    report, forecast = json.loads(html.unescape(shown[1]))
    assert sorted(asked) == ["/forecast.html", "/probe.html", "/report.html"]
    for found in (report, forecast):
        assert len(found["widths"]) >= 6 and min(found["widths"]) > 100
        assert found["scripts"] == 0 and set(found["links"]) == {"data:"}
    assert fits.MARKUP in report["text"] and fits.MATH in report["text"]
    assert fits.SCRIPT in forecast["text"] and fits.SCRIPT not in report["text"]


def test_the_fullest_forecast_prints_on_one_page_a_patient(browser, plain, tmp_path):
    fit = fits.enlarged(plain, 2, 20)
    odd = replace(fit.subjects, cohort=replace(fit.cohort, y=1 - fit.cohort.y))
    write_forecast_report(odd, range(1, 9), tmp_path / "page.html", fit=fit)
    browser(f"--print-to-pdf={tmp_path / 'page.pdf'}", (tmp_path / "page.html").as_uri())
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "page.pdf").read_bytes())) == 2
