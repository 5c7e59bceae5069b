"""The system's Chromium, for tests of pages."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import which

import pytest


@contextmanager
def chromium() -> Iterator:
    """Playwright runs an event loop until this closes, so use it in a fixture of module scope at most."""
    api = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def opened(browser, path: Path, width: int = 1200, scheme: str = "light", **options) -> Iterator:
    """Open a file. Fails if the page logs an error, opens a dialog or asks for anything outside its own folder."""
    page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme, **options)
    own = (path.resolve().parent.as_uri(), "data:")
    problems: list[str] = []

    def keep_inside(route) -> None:
        if route.request.url.startswith(own):
            route.continue_()
        else:
            problems.append(f"request: {route.request.url}")
            route.abort()

    page.route("**/*", keep_inside)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    try:
        page.goto(path.resolve().as_uri())
        yield page
    finally:
        page.close()
    assert not problems


def scrolls_sideways(page) -> bool:
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


_TEXTS = """
const texts = [...document.querySelectorAll("body *")].filter((element) => element.checkVisibility()
  && element.getBoundingClientRect().width
  && [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim()));
"""


def smallest_text(page) -> float:
    """In pixels on the screen, also inside a scaled drawing."""
    scale = "(e.getScreenCTM ? Math.hypot(e.getScreenCTM().a, e.getScreenCTM().b) : 1)"
    size = f"parseFloat(getComputedStyle(e).fontSize) * {scale}"
    return page.evaluate(f"() => {{ {_TEXTS} return Math.min(...texts.map((e) => {size})); }}")


def faint_texts(page) -> list[str]:
    """Return the texts whose contrast with what lies behind them is under WCAG's 4.5."""
    script = """
    const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const luminance = (colours) => {
      for (const colour of ["white", ...colours]) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
      const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => v / 255)
        .map((v) => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
      return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
    return texts.filter((e) => {
      const ratio = luminance([...behind(e), getComputedStyle(e).color]) / luminance(behind(e));
      return Math.max(ratio, 1 / ratio) < 4.5;
    }).map((e) => e.outerHTML.slice(0, 100));
    """
    return page.evaluate(f"() => {{ {_TEXTS} {script} }}")


def unfold(page) -> None:
    page.evaluate("document.querySelectorAll('details').forEach((fold) => fold.open = true)")


def tab_through(page) -> list[str]:
    """Press Tab to the end of the page. Fails at a stop that is out of view, covered, or not outlined."""
    script = """() => {
      const e = document.activeElement;
      if (e === document.body) return null;
      const box = e.getClientRects()[0];
      const x = box.left + Math.min(box.width / 2, 30), y = box.top + Math.min(box.height / 2, 10);
      const fits = e.matches(".scroll") || (box.left >= 0 && box.right <= innerWidth);
      const shows = fits && e.contains(document.elementFromPoint(x, Math.max(y, 1)));
      return [e.innerText.slice(0, 80), shows && getComputedStyle(e).outlineStyle !== "none"];
    }"""
    stops: list[str] = []
    while page.keyboard.press("Tab") or (stop := page.evaluate(script)):
        assert stop[1], f"the focus cannot be seen on {stop[0]!r}, after {stops[-3:]}"
        assert len(stops) < 2000, "the focus is trapped"
        stops.append(stop[0])
    return stops


def tab_to(page, selector: str) -> None:
    for _ in range(500):
        page.keyboard.press("Tab")
        if page.locator(selector).first.evaluate("(e) => e === document.activeElement"):
            return
    raise AssertionError(f"Tab never reaches {selector}")


def first_names_stay(page) -> bool:
    """Scroll every table to its right end, and see whether the name of its first row is still in view."""
    return page.evaluate("""() => [...document.querySelectorAll(".scroll")].every((box) => {
      box.scrollLeft = box.scrollWidth;
      const name = box.querySelector("tbody th:not([colspan])")?.getBoundingClientRect();
      return !name?.width || !box.scrollLeft
        || (name.left >= box.getBoundingClientRect().left && name.width < box.clientWidth * 0.6);
    })""")
