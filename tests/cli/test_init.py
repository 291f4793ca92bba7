"""`paperlib init`."""

from paperlib.cli import main
from paperlib.files import HOME
from tests.support.runs import contents


def test_init_copies_and_never_overwrites_an_edit(tmp_path, capsys):
    assert main(["init", str(tmp_path)]) == 0
    assert contents(tmp_path / "params") == contents(HOME / "params")
    assert (tmp_path / "notebooks/02_aada.ipynb").exists() and (tmp_path / "tables/heart.csv.gz").exists()
    (tmp_path / "params/heart.yml").write_text("edited")
    assert main(["init", str(tmp_path)]) == 2 and "heart.yml" in capsys.readouterr().err
    assert (tmp_path / "params/heart.yml").read_text() == "edited"
