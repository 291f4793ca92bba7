"""What `start` checks, and what a page takes from the notebook's variables."""

import pandas as pd
import pytest

from paperlib.notebook import Page, start

TYPES = {"dataset": str, "radius": float | None, "seed": int, "out": str | None}


@pytest.fixture
def variables(shown):
    return {"__annotations__": dict(TYPES), "dataset": "heart", "radius": None, "seed": 0, "out": None}


def test_the_name_and_the_radius_follow_the_dataset(variables, tmp_path):
    page = start(variables)
    assert (page.name, page.radius) == ("heart", 0.1)
    variables.update(dataset="diabetes", out=str(tmp_path))
    page.save("toy", pd.DataFrame({"a": [1]}))
    assert (page.name, page.radius) == ("diabetes", 0.05) and (tmp_path / "results/toy/diabetes.csv").exists()
    variables["dataset"] = "mine/diabetes.csv"
    assert page.radius == 0.1
    variables["radius"] = 0.0
    assert page.radius == 0


def test_a_scratch_cell_does_no_harm(variables):
    variables["__annotations__"] |= {"scratch": pd.DataFrame, "count": int}
    assert start(variables | {"scratch": pd.DataFrame(), "count": 3, "my_seed": 1, "seed2": 2}).name == "heart"


@pytest.mark.parametrize(("wrong", "cause"), [({"raduis": 0.2}, "did you mean 'radius'"), ({"seed": "0"}, "be int")])
def test_a_misspelt_name_or_a_wrong_type_is_refused(variables, wrong, cause):
    with pytest.raises(ValueError, match=cause):
        start(variables | wrong)


def test_a_table_has_one_column_of_labels_and_a_caption_that_stays_text(monkeypatch):
    bundles = []
    monkeypatch.setattr("paperlib.notebook.page.display", lambda bundle, **_: bundles.append(bundle))
    rows = pd.DataFrame({"model": "CART", "radius": [0, 1], "accuracy": [0.5, 0.25]}).set_index(["model", "radius"])
    Page({}).table(rows, 2, caption="<b>mine</b>")
    assert bundles[0]["text/plain"].split() == [
        "<b>mine</b>",
        "model,",
        "radius",
        "accuracy",
        "CART,",
        "0",
        "0.50",
        "CART,",
        "1",
        "0.25",
    ]
    assert "<b>" not in bundles[0]["text/html"] and "rowspan" not in bundles[0]["text/html"]
