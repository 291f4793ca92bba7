import nbformat
from selenium.webdriver.support.ui import WebDriverWait

from paperlib.files import HOME
from paperlib.notebook import literal
from paperlib.paper import render_paper
from tests.support.browser import network_requests, open_page

HOSTILE = '<script>document.title = "run"</script> $x$ *a* [b](c) `d` & "e"'


def count(driver, selector):
    return driver.execute_script("return document.querySelectorAll(arguments[0]).length", selector)


def test_the_paper_reads_offline(tmp_path):
    notebooks = {path.stem: nbformat.read(path, 4) for path in sorted((HOME / "notebooks").glob("*.ipynb"))}
    outputs = [
        output for notebook in notebooks.values() for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    n_figures = sum("image/png" in output.get("data", {}) for output in outputs)
    said = nbformat.v4.new_output("display_data", {"text/markdown": f"Said: {literal(HOSTILE)}"})
    notebooks["00_summary"].cells.append(nbformat.v4.new_code_cell("", outputs=[said]))
    (tmp_path / "paper.html").write_text(render_paper(notebooks, [HOSTILE]), "utf-8")

    with open_page(tmp_path / "paper.html") as driver:
        WebDriverWait(driver, 60).until(lambda _: count(driver, "mjx-container[display] svg") > 5)
        assert not network_requests(driver) and not count(driver, "[data-mjx-error]")
        captions = [caption.text for caption in driver.find_elements("tag name", "figcaption")]
        assert [caption.split(".")[0] for caption in captions] == [f"Figure {k + 1}" for k in range(n_figures)]
        assert min(map(len, captions)) > 25
        assert driver.execute_script("return [...document.images].every(image => image.naturalWidth > 500)")
        assert driver.execute_script(
            "return [...document.links].every(a => !a.hash || document.getElementById(a.hash.slice(1)))"
        )
        assert count(driver, "nav .level-1") == len(notebooks) + 1
        assert "exact attacker" in driver.find_element("class name", "abstract").text

        text = driver.find_element("tag name", "body").text
        assert text.count(HOSTILE) == 2 and driver.title != "run" and "\\frac" not in text
        assert count(driver, "details") > 50 and not count(driver, "details[open]")
        driver.find_element("css selector", ".switch input").click()
        assert count(driver, "details[open]") == count(driver, "details")
