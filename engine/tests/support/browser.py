"""Headless Chromium, found on the PATH."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium import webdriver

from engine.tests.support.waiting import PATIENCE


@contextmanager
def open_page(page):
    """A driver that has loaded `page`, a file or a URL."""
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    chromedriver = shutil.which("chromedriver")
    if not (chromium and chromedriver):
        assert not os.environ.get("CI"), "CI must install chromium and chromedriver"
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("headless", "disable-gpu", "disable-quic", "disable-component-update", "window-size=1100,1500"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    driver = webdriver.Chrome(options, webdriver.ChromeService(chromedriver))
    try:
        driver.set_script_timeout(PATIENCE)
        driver.set_page_load_timeout(PATIENCE)
        driver.command_executor.client_config.timeout = PATIENCE
        driver.get(page.resolve().as_uri() if isinstance(page, Path) else page)
        yield driver
    finally:
        driver.quit()


def network_requests(driver):
    """What the page has asked for, other than itself and data that it holds."""
    events = [json.loads(entry["message"])["message"] for entry in driver.get_log("performance")]
    urls = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert driver.current_url in urls, "the log missed even the page itself"
    return [url for url in urls if url != driver.current_url and not url.startswith(("data:", "chrome"))]
