import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gengap
import numpy as np
import pandas as pd
import pytest
from support import command, command_json

CONFIG = {
    "data": {"source": "gaussian-classes", "dimension": 5, "train_size": 200, "test_size": 100},
    "model": {"kind": "mlp", "hidden": [8]},
    "optimizer": {"kind": "sgld", "steps": 30, "batch_size": 20},
}
TOML = """
data = { source = "gaussian-classes", dimension = 5, train_size = 200, test_size = 100 }
model = { kind = "mlp", hidden = [8] }
optimizer = { kind = "sgld", steps = 30, batch_size = 20 }
"""
LEARNER = {"model": {"kind": "linear"}, "optimizer": {"kind": "sgd", "steps": 50, "batch_size": 20, "step_size": 0.5}}


def arrays(size=400):
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(size, 3)).astype(np.float32)
    return inputs, (inputs[:, 0] > 0).astype(int)


def frame(size=400):
    inputs, labels = arrays(size)
    table = pd.DataFrame(inputs.astype(float), columns=["a", "b", "c"])
    table.loc[::7, "b"] = np.nan
    return table.assign(town=np.resize(["Köln", 'the "old", one', "=1"], size), paid=np.where(labels, "yes", "no"))


def weights(runs):
    return (runs.folder / runs[0]["name"] / "weights.safetensors").read_bytes()


def test_a_run_is_the_commands_bit_for_bit():
    Path("config.toml").write_text(TOML)
    theirs = command_json("run", "config.toml", "--out", "theirs", "--set", "seed=3")[0]
    for out, config in [("dict", CONFIG), ("path", Path("config.toml"))]:
        runs = gengap.run(config, out=out, set={"seed": 3})
        for key in ["identity", "train", "test", "bounds", "measures"]:
            assert runs[0][key] == theirs[key]
        for file in ["weights.safetensors", "trace.csv"]:
            assert Path(out, "seed=3", file).read_bytes() == Path("theirs/seed=3", file).read_bytes()


def test_tables_and_the_report_cover_a_sweep():
    runs = gengap.run(CONFIG, out="out", sweep={"data.label_noise": np.array([0, 0.5])}, set={"repeats": 2})
    for each in [runs, gengap.load("out")]:
        assert len(each) == 4
        assert sorted(each.results()["test_error"]) == sorted(run["test"]["error"] for run in runs)
        certificates = each.bounds().query("id == 'sgld-certificate'")
        assert list(certificates["standing"]) == ["certified"] * 4
        assert each.trace().groupby("name")["step"].count().tolist() == [30] * 4
        assert set(each.evals()["name"]) == {run["name"] for run in runs}
        assert "sgld-certificate" in each._repr_html_() and "sgld-certificate" in repr(each)
    stored = json.loads((runs.folder / runs[0]["name"] / "summary.json").read_text())
    assert stored["bounds"] == runs[0]["bounds"]


def test_a_preset_runs_by_name():
    runs = gengap.run("starter", set={"optimizer.steps": 5})
    assert runs.folder == Path("runs/starter") and runs[0]["steps"] == 5


def test_arrays_train_as_their_file_does_whatever_their_layout():
    inputs, labels = arrays()
    np.savez("data.npz", x=inputs, y=labels)
    expected = weights(gengap.run(LEARNER, out="file", set={"data.source": "data.npz"}))
    strided = np.repeat(inputs, 2, axis=1)[:, ::2]
    layouts = [inputs, np.asfortranarray(inputs), strided, inputs.astype(float), inputs.astype(">f4"), inputs.tolist()]
    for number, layout in enumerate(layouts):
        assert weights(gengap.run(LEARNER, out=f"{number}", data=(layout, labels))) == expected


def test_a_frame_trains_as_its_csv_file_does():
    table = frame()
    table.to_csv("data.csv", index=False)
    expected = weights(gengap.run(LEARNER, out="file", set={"data.source": "data.csv"}))
    for number, data in enumerate([table, (table, "paid"), (table.drop(columns="paid"), table["paid"])]):
        assert weights(gengap.run(LEARNER, out=f"{number}", data=data)) == expected


def test_gaps_and_large_whole_numbers_in_a_frame_are_those_of_its_file():
    table = frame()
    rows = np.arange(len(table))
    table["town"] = table["town"].astype("category").mask(rows % 7 == 0)
    table["rooms"] = pd.Series(rows % 5, index=table.index, dtype="Int64").mask(rows % 11 == 0)
    # As floats, these would all be one number.
    table["code"] = 2**60 + rows**2 % 7
    table.to_csv("data.csv", index=False)
    settings = {"data.label": "paid", "data.columns": {"code": "category"}}
    expected = weights(gengap.run(LEARNER, out="file", set=settings | {"data.source": "data.csv"}))
    assert weights(gengap.run(LEARNER, out="frame", set=settings, data=table)) == expected


def test_other_data_in_the_same_folder_trains_again():
    inputs, labels = arrays()
    first = gengap.run(LEARNER, out="out", data=(inputs, labels))[0]
    second = gengap.run(LEARNER, out="out", data=(inputs, 1 - labels))[0]
    assert first["identity"] != second["identity"]


def test_a_certificate_predicts_labels_of_the_type_that_it_was_given():
    inputs, labels = arrays(1400)
    labels = labels * 10 - 3
    certificate = gengap.certify(inputs[:400], labels[:400], out="out")
    predicted = certificate.predict(inputs[400:])
    assert predicted.dtype == labels.dtype
    assert np.mean(predicted != labels[400:]) < certificate.error_at_most < 0.15
    probabilities = certificate.predict_proba(inputs[400:])
    assert np.allclose(probabilities.sum(1), 1) and (certificate.classes[probabilities.argmax(1)] == predicted).all()
    assert str(certificate) == certificate.sentence and "95%" in certificate.sentence
    assert (gengap.Predictor("out").predict(inputs[400:]) == predicted).all()


def test_a_frame_gets_a_prediction_for_a_row_that_is_all_gaps():
    table = frame()
    gengap.run(LEARNER, out="frame", data=table)
    new = table.iloc[:3, :-1].copy()
    new.iloc[1] = np.nan
    assert len(gengap.Predictor("frame/seed=0").predict(new)) == 3


def test_a_frame_is_certified_as_its_file_is():
    table = frame()
    table.to_csv("data.csv", index=False)
    theirs = command_json("certify", "data.csv", "--label", "paid", "--out", "theirs")
    certificate = gengap.certify(table, "paid", out="ours")
    assert (certificate.error_at_most, certificate.bound) == (theirs["error_at_most"], theirs["bound"])
    shuffled = table[["town", "c", "b", "a"]]
    assert np.mean(certificate.predict(shuffled) == table["paid"]) > 0.9
    assert (certificate.predict("data.csv") == certificate.predict(shuffled)).all()


def test_bad_settings_raise_the_commands_message():
    Path("config.toml").write_text(TOML)
    words = [sys.executable, "-m", "gengap", "run", "config.toml", "--set", "optimizer.stepz=3"]
    theirs = subprocess.run(words, capture_output=True, text=True, check=False)
    with pytest.raises(gengap.Error, match="optimizer.steps") as raised:
        gengap.run("config.toml", set={"optimizer.stepz": 3})
    assert theirs.returncode != 0 and str(raised.value) in theirs.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X, y: (X, y[1:]), "399"),
        (lambda X, y: (np.where(X > 2, np.inf, X), y), "inf"),
        (lambda X, y: (X.astype(complex), y), "c16|complex"),
        (lambda X, y: ([[1, 2], [3]], [0, 1]), "not an array"),
        (lambda X, y: (X[:0], y[:0]), "no |empty"),
        (lambda X, y: (X, "paid"), "no DataFrame"),
        (lambda X, y: (pd.DataFrame(X), pd.Series(y)[::-1]), "indexes"),
    ],
)
def test_bad_data_names_its_cause(change, cause):
    with pytest.raises(gengap.Error, match=cause):
        gengap.run(LEARNER, data=change(*arrays()))


def test_a_long_run_lets_other_threads_work_and_stops_at_ctrl_c():
    def interrupt():
        while not list(Path("out").glob("*/trace.csv")):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        gengap.run(CONFIG, out="out", set={"optimizer.steps": 20_000_000, "log.every": 1000})
    assert gengap.load("out")[0]["status"] == "interrupted"


def test_the_package_needs_neither_pandas_nor_pytorch():
    program = "import sys; sys.modules.update(pandas=None, torch=None); import gengap; "
    program += f"print(gengap.run({CONFIG})[0]['status'])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "finished\n"
    assert command("--version") == f"gengap {gengap.__version__}\n"


@pytest.mark.parametrize("names", [[" <=50K", " >50K"], ["01", "02"], [False, True]])
def test_predictions_are_spelt_as_the_labels_were(names):
    inputs, labels = arrays(120)
    table = pd.DataFrame(inputs).assign(label=np.array(names)[labels])
    certificate = gengap.certify(table, test_set=False)
    assert list(certificate.classes) == names
