"""One notebook through papermill."""

import pickle
import sys

import nbformat
import pytest

from paperlib.batch.execute import NotebookFailed, execute_notebook
from paperlib.files import HOME
from tests.support.runs import notebook


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("parameters", "cause"), [({"sead": 1}, "did you mean 'seed'"), ({"gamma": "1e-3"}, "'gamma'")]
)
def test_plain_papermill_stops_on_a_wrong_parameter_too(tmp_path, parameters, cause):
    with pytest.raises(NotebookFailed, match=rf"cell \[3\].*{cause}"):
        execute_notebook(HOME / "notebooks/02_aada.ipynb", parameters, tmp_path)


def test_a_failure_carries_its_exception_even_from_a_worker(tmp_path):
    notebook(tmp_path / "fails.ipynb", "raise KeyError(0) from ValueError('): ValueError: no')")
    with pytest.raises(NotebookFailed) as caught:
        execute_notebook(tmp_path / "fails.ipynb", {}, tmp_path)
    failure = pickle.loads(pickle.dumps(caught.value))
    assert (failure.error_type, failure.error_message, str(failure)) == ("KeyError", "0", str(caught.value))


def test_a_progress_bar_leaves_no_output(tmp_path):
    notebook(tmp_path / "slow.ipynb", "display({}, raw=True, display_id=True); print('done')")
    (output,) = execute_notebook(tmp_path / "slow.ipynb", {}, tmp_path).cells[-1].outputs
    assert output.text == "done\n"


@pytest.mark.parametrize("saved", [{"kernelspec": {"name": "team-env", "display_name": "Team"}}, {}], ids=str)
def test_a_notebook_runs_on_this_interpreter_whatever_kernel_it_was_saved_with(tmp_path, saved):
    notebook(path := tmp_path / "own.ipynb", "import sys; print(sys.prefix, seed)")
    nbformat.write(nbformat.v4.new_notebook(cells=nbformat.read(path, 4).cells, metadata=saved), path)
    (output,) = execute_notebook(path, {"seed": 7}, tmp_path).cells[-1].outputs
    assert output.text == f"{sys.prefix} 7\n"
