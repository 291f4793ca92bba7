"""The published page in a browser: on a desk, on a phone and on paper."""

import base64
import re

import pytest
from selenium.webdriver.common.print_page_options import PrintOptions
from selenium.webdriver.support.ui import WebDriverWait

from engine.tests.support.browser import network_requests, open_page
from engine.tests.support.waiting import PATIENCE
from paperlib.cli import main

# The text of an A4 page is 178 mm wide between its margins.
SIZES = {"desk": (1366, 768), "tablet": (900, 1100), "phone": (390, 844), "print": (673, 1000)}


def each(driver, selector, expression="e"):
    return driver.execute_script(
        f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector
    )


def settle(driver):
    driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")


def view(driver, size):
    width, height = SIZES[size]
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print" if size == "print" else "screen"})
    settle(driver)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("paper") / "paper.html"
    assert main(["paper", "--out", str(path)]) == 0
    with open_page(path) as driver:
        WebDriverWait(driver, PATIENCE).until(lambda _: len(each(driver, "mjx-container[display] svg", "1")) > 10)
        yield driver


def test_it_needs_no_network_and_has_no_dead_link(page):
    assert not network_requests(page)
    assert all(width > 500 for width in each(page, "img", "e.naturalWidth"))
    ids, links = each(page, "[id]", "e.id"), each(page, "a[href]", "e.getAttribute('href')")
    assert len(set(ids)) == len(ids) and len(links) > 100
    assert not {link for link in links if not link.startswith("https://") and link.removeprefix("#") not in ids}


def test_every_table_and_figure_has_a_number_and_a_caption(page):
    for kind, tag, selector in (("Figure", "img", "figcaption"), ("Table", "table", ".caption")):
        captions = each(page, selector, "e.textContent")
        assert [text.split(".")[0] for text in captions] == [
            f"{kind} {k + 1}" for k in range(len(each(page, tag, "1")))
        ]
        assert not [text for text in captions if len(text) < 60]


def test_the_abstract_is_short_of_numbers_and_has_its_figure(page):
    assert 1 <= len(re.findall(r"\b\d+(?:[.,]\d+)*", page.find_element("id", "abstract").text)) <= 6
    assert len(each(page, "#abstract + .lead figure", "1")) == 1 and not each(page, ".notice", "1")


def test_the_main_text_is_under_7000_words_with_its_tables(page):
    before_the_references = "#abstract, .lead, main > :has(~ #references):not(details)"
    assert 3000 < len(" ".join(each(page, before_the_references, "e.innerText")).split()) < 7000


def test_the_prose_says_whose_equation_and_points_at_no_folded_code(page):
    text = " ".join(
        each(page, "p, li, figcaption, td, th, h2, h3", "e.textContent.replace(/^(Table|Figure) \\d+/, '')")
    )
    cited = re.findall(r"(\S+)\s+(?:[Ee]qs?\.|Table|Figure|Algorithm) \d", text)
    assert cited and not {word for word in cited if not re.search(r"['’]s?$|[Tt]heir$", word)}
    assert not re.findall(r"(?i)\b(?:this cell|add a line|try it|sliders?|parameters? below)\b", text)


@pytest.mark.parametrize("size", SIZES)
def test_nothing_is_wider_than_the_page_and_no_tex_shows(page, size):
    view(page, size)
    assert page.execute_script("return document.documentElement.scrollWidth") == SIZES[size][0]
    assert max(each(page, "mjx-container svg, img, .rows", "e.getBoundingClientRect().right")) <= SIZES[size][0]
    assert not re.findall(r"\\[a-zA-Z]+|\$.{0,20}", page.execute_script("return document.body.innerText"))
    assert not each(page, "[data-mjx-error], [data-mml-node=merror]", "1")
    scrolls = each(page, ".rows", "[e.scrollWidth > e.clientWidth + 1, e.classList.contains('scrolls')]")
    assert all(is_wider == says_so for is_wider, says_so in scrolls)
    assert any(is_wider for is_wider, _ in scrolls) == (size == "phone")


def test_a_table_that_scrolls_keeps_its_row_labels(page):
    view(page, "phone")
    shift = (
        "(e.scrollLeft = 60, e.querySelector('tbody tr > *').getBoundingClientRect().x - e.getBoundingClientRect().x)"
    )
    assert set(each(page, ".scrolls", shift)) == {0}


@pytest.mark.parametrize("size", ["desk", "phone"])
def test_the_contents_stay_in_reach(page, size):
    view(page, size)
    page.execute_script("scrollTo(0, document.body.scrollHeight / 2)")
    on_screen = "e.checkVisibility() && 0 <= e.getBoundingClientRect().y && e.getBoundingClientRect().y < innerHeight"
    if size == "phone":
        assert each(page, ".to-contents", on_screen) == [True]
        page.find_element("class name", "to-contents").click()
    assert each(page, "nav a", on_screen)[0]


def test_the_code_is_folded_until_it_is_asked_for(page):
    view(page, "phone")
    assert set(each(page, "details", "e.open")) == {False}
    each(page, ".switch input", "e.click()")
    assert set(each(page, "details", "e.open")) == {True}
    assert page.execute_script("return document.documentElement.scrollWidth") == 390
    each(page, ".switch input", "e.click()")


def test_it_prints_on_a4(page):
    view(page, "print")
    options = PrintOptions()
    options.page_width, options.page_height, options.page_ranges = 21.0, 29.7, ["1-2"]
    sizes = re.findall(rb"/MediaBox \[0 0 (\d+)\S* (\d+)", base64.b64decode(page.print_page(options)))
    assert len(sizes) == 2 and all(abs(int(width) - 595) < 3 and abs(int(height) - 842) < 3 for width, height in sizes)
