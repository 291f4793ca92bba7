import pytest

from engine.tests.conftest import no_default_timeout  # noqa: F401


@pytest.fixture
def shown(monkeypatch):
    """What a notebook's page shows in this test: the text of each table and sentence, and each figure's labels."""
    from matplotlib import pyplot, text

    from paperlib.notebook import page

    found = {"text": [], "figures": {}}

    def figure(self, name, drawn, caption, shared=False):
        drawn.draw_without_rendering()
        found["figures"][name] = {label.get_text() for label in drawn.findobj(text.Text)}
        pyplot.close(drawn)

    monkeypatch.setattr(page, "display", lambda bundle, **_: found["text"].append(bundle["text/plain"]))
    monkeypatch.setattr(page.Page, "figure", figure)
    with pyplot.rc_context():
        yield found
