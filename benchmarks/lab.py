"""How long the lab takes from a key press on a slider to the new picture, in Chromium."""

import re
import shutil
import subprocess
import sys

import numpy as np
from _timing import header, row, run_parts
from playwright.sync_api import sync_playwright

from hooke.lab._panels import PANELS

REDRAW = """() => new Promise(done => {
    const picture = () => document.querySelector("#answer img")?.src;
    const before = picture(), start = performance.now();
    document.activeElement.shadowRoot.activeElement.dispatchEvent(
        new KeyboardEvent("keydown", {key: "ArrowRight", bubbles: true, composed: true}));
    const look = () => picture() && picture() != before
        ? done(performance.now() - start) : setTimeout(look, 2);
    look();
})"""


def redraws(data):
    header("Panel", "Median, ms", "Slowest, ms")
    command = [sys.executable, "-m", "hooke", "lab", "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as driver,
    ):
        try:
            page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(re.search(r"http://[\d.:]+\d", server.stdout.readline())[0])
            for number, name in enumerate(PANELS, start=1):
                page.get_by_role("radio", name=re.compile(rf"^{number}\. ")).click()
                page.wait_for_selector(f"#readout[data-panel={name}]")
                times = []
                for slider in page.get_by_role("slider").all():
                    page.wait_for_timeout(500)
                    slider.focus()
                    times.append(page.evaluate(REDRAW))
                row(name, f"{np.median(times):.0f}", f"{max(times):.0f}")
        finally:
            server.kill()


if __name__ == "__main__":
    run_parts(__doc__, redraws)
