import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["torch_noise.py", "torch_picking.py"])
def test_an_example_proves_a_limit_above_its_test_error(name):
    printed = subprocess.check_output([sys.executable, EXAMPLES / name], text=True)
    test_error, limit = map(float, re.findall(r"(?:test error|at most) ([\d.]+)", printed))
    assert test_error < limit < 0.25


def test_the_notebook_runs():
    notebook = nbformat.read(EXAMPLES / "random_labels.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=900)
    shown = [kind for cell in notebook.cells for output in cell.get("outputs", []) for kind in output.get("data", [])]
    assert "image/png" in shown and "text/html" in shown
