"""Helpers that open a report in a browser with Playwright."""

import shutil
from contextlib import contextmanager
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

A4_WIDTH = 673  # CSS pixels within the margins
PHONE_VIEWPORT = {"width": 360, "height": 740}
# The maximum right edge of the visible elements outside the map viewers.
_MAX_RIGHT_EDGE_SCRIPT = """({ skipScrollable }) => Math.max(
    ...[...document.querySelectorAll("body *")]
        .filter((element) => element.checkVisibility() && !element.closest(".viewer"))
        .filter((element) => !(skipScrollable && element.closest(".wide")))
        .map((element) => element.getBoundingClientRect().right))"""


@contextmanager
def start_playwright():
    """Yield a function that launches a system browser once, or skips if it is not installed."""
    with sync_playwright() as playwright:

        @cache
        def get_browser(name):
            if not (executable := shutil.which(name) or shutil.which(f"{name}-esr")):
                pytest.skip(f"{name} is not installed")
            options = {"channel": "moz-firefox"} if name == "firefox" else {}
            return getattr(playwright, name).launch(executable_path=executable, **options)

        yield get_browser


@contextmanager
def open_report(browser, report_path, **page_options):
    """Yield the report's page. Fail if it logs an error or requests an external URL."""
    # A stock Firefox does not support emulating these media features.
    media_features = ("color_scheme", "reduced_motion", "forced_colors", "contrast")
    page = browser.new_page(**dict.fromkeys(media_features, "null"), **page_options)
    errors = []

    def record_console_error(message):
        if message.type == "error":
            errors.append(message.text)

    def record_external_request(request):
        if not request.url.startswith(("data:", "file:")):
            errors.append(request.url)

    page.on("console", record_console_error)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", record_external_request)
    page.goto(report_path.absolute().as_uri())
    yield page
    page.close()
    assert not errors


def expand_details(page):
    page.evaluate("for (const element of document.querySelectorAll('details')) element.open = true")


def check_and_read_report(report_path, browser_name="chromium"):
    with start_playwright() as get_browser:
        return check_report_in(get_browser(browser_name), report_path)


def check_report_in(browser, report_path):
    """Assert that the report renders fully and fits a phone and A4, and return its text."""
    assert report_path.stat().st_size < 20e6
    with open_report(browser, report_path, viewport=PHONE_VIEWPORT) as page:
        expand_details(page)
        page.locator(".viewer").first.click()
        page.wait_for_selector("#spot dd")
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        screen_width = page.evaluate(_MAX_RIGHT_EDGE_SCRIPT, {"skipScrollable": True})
        assert screen_width <= PHONE_VIEWPORT["width"]
        text = page.inner_text("body")
        if browser.browser_type.name == "chromium":  # a stock Firefox cannot emulate print
            page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
            page.emulate_media(media="print")
            print_width = page.evaluate(_MAX_RIGHT_EDGE_SCRIPT, {"skipScrollable": False})
            assert print_width <= A4_WIDTH + 1
    words = text.partition("All settings")[0].split()
    assert not {"nan", "None", "inf"} & set(words)
    return " ".join(text.split())
