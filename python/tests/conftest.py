import pytest
import torch


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    """Each test has a folder and a seed of its own, and can download nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GENGAP_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("GENGAP_MIRROR", "http://127.0.0.1:9/")
    torch.manual_seed(0)
    torch.set_num_threads(1)
