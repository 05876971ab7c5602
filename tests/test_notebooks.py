from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))

# A Dask cluster on this machine may connect to itself.
FORBID_DOWNLOADS = """
import sys

def refuse(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in (None, "", "localhost", "127.0.0.1", "::1"):
        raise RuntimeError(f"A notebook must work offline, but this one looks up {arguments[0]}.")

sys.addaudithook(refuse)
"""
# A map shows its errors and does not raise them.
RAISE_THE_MAPS_ERROR = """
if "view" in globals() and view.wait().error:
    raise view.error
"""


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_outputs_and_runs_offline(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    before, after = map(nbformat.v4.new_code_cell, (FORBID_DOWNLOADS, RAISE_THE_MAPS_ERROR))
    notebook.cells = [before, *notebook.cells, after]
    NotebookClient(notebook, timeout=600, store_widget_state=False).execute(cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []
