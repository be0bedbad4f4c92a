"""The page in headless Chromium, and /metrics as promtool and a test read it."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import urllib.error
import urllib.request

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from harness.wait import wait_for

WEB_LISTEN = "127.0.0.1:6831"
WEB = {"listen": WEB_LISTEN}
DESKTOP, PHONE = (1280, 900), (360, 740)
FLAGS = ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--hide-scrollbars",
         "--disable-dev-shm-usage", "--disable-lcd-text")
# Each visible text whose contrast is under 4.5 to 1, or is changed by a filter or by opacity.
FAINT_TEXTS = r"""
const parts = (colour) => colour.match(/[\d.]+/g).map(Number);
const luminance = (colour) => parts(colour).slice(0, 3).map((part) => part / 255)
  .map((part) => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
  .reduce((total, part, i) => total + part * [0.2126, 0.7152, 0.0722][i], 0.05);
const styles = (each) => each ? [getComputedStyle(each), ...styles(each.parentElement)] : [];
return [...document.querySelectorAll("body *")].filter((each) => each.checkVisibility() &&
  [...each.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim()))
  .filter((each) => {
    const all = styles(each);
    const ground = all.find((style) => parts(style.backgroundColor)[3] !== 0).backgroundColor;
    const ratio = luminance(all[0].color) / luminance(ground);
    return Math.max(ratio, 1 / ratio) < 4.5 ||
      all.some((style) => style.opacity !== "1" || style.filter !== "none");
  }).map((each) => each.textContent);
"""


def fetch(path, listen=WEB_LISTEN):
    with urllib.request.urlopen(f"http://{listen}{path}", timeout=60) as reply:
        return reply.read().decode()


def refusal(path):
    """The status and the text."""
    try:
        return 200, fetch(path)
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def page_data():
    return json.loads(fetch("/page.json"))


def metrics():
    """{'name{labels}': value} without the prefix, once promtool has found no fault."""
    text = fetch("/metrics")
    done = subprocess.run(["promtool", "check", "metrics"], input=text, text=True,
                          capture_output=True, timeout=60)
    assert done.returncode == 0, f"{done.stdout}{done.stderr}\n{text}"
    samples = re.findall(r"^freshet_(.*) (\S+)$", text, re.M)
    assert len(dict(samples)) == len(samples), text
    return {name: float(value) for name, value in samples}


def wait_for_metrics(expected):
    """Returns them all, once those in `expected` have their values."""
    seen = {}

    def match():
        nonlocal seen
        seen = metrics()
        return expected.items() <= seen.items()

    try:
        wait_for(match, interval=0.5)
    except AssertionError:
        raise AssertionError(f"expected {expected}, but the metrics are {seen}") from None
    return seen


class Browser:
    def __init__(self):
        self._profile = tempfile.TemporaryDirectory(prefix="freshet-", ignore_cleanup_errors=True)
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or shutil.which("chromium-browser")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in *FLAGS, f"--user-data-dir={self._profile.name}":
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")),
                                       options=options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()
        self._profile.cleanup()

    def open(self, size=DESKTOP, query=""):
        self.resize(size)
        self.driver.get("about:blank")
        self.complaints()
        self.driver.get(f"http://{WEB_LISTEN}/{query}")
        wait_for(lambda: self.text("#freshness") != "Loading")

    def resize(self, size):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False})

    def use_scheme(self, scheme):
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def use_zone(self, zone):
        """An empty one is the machine's."""
        self.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": zone})

    def click(self, selector):
        """In one step, since a refresh may replace the element."""
        self.run("document.querySelector(arguments[0]).click()", selector)

    def search(self, text):
        self.run("document.getElementById('search').select()")
        self.driver.find_element("id", "search").send_keys(text)

    def wait_for_rows(self, *jobs):
        wait_for(lambda: self.texts(".job strong") == list(map(str, jobs)), f"the rows {jobs}")

    def faint_texts(self):
        found = []
        for scheme in "dark", "light":
            self.use_scheme(scheme)
            found += self.run(FAINT_TEXTS)
        return found

    def cut_texts(self):
        return self.run("return [...document.querySelectorAll('main p, main li')]"
                        ".filter((each) => each.checkVisibility())"
                        ".filter((each) => each.scrollWidth > each.clientWidth + 1)"
                        ".map((each) => each.textContent)")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def texts(self, selector):
        """Of the visible elements, with each run of white space as one space."""
        return [" ".join(text.split()) for text in self.run(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((each) => each.checkVisibility()).map((each) => each.innerText)", selector)]

    def text(self, selector="body"):
        return " ".join(self.texts(selector))

    def wait_for_text(self, selector, *parts):
        """Returns the first such element's text that holds all the parts."""
        def find():
            return next((text for text in self.texts(selector)
                         if all(part in text for part in parts)), None)

        try:
            return wait_for(find, interval=0.3)
        except AssertionError:
            raise AssertionError(f"no {selector} shows {parts} in: {self.text()}") from None

    def fits_its_window(self):
        return self.run("return document.documentElement.scrollWidth <= innerWidth")

    def complaints(self):
        """Script errors, failed requests and breaches of the policy since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
