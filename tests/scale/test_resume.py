"""A fit that is stopped and started again gives what an unbroken one gives."""

import numpy as np
import pandas as pd
import pytest

from ruleout import RuleOutClassifier, load
from ruleout._training import context
from ruleout._training.trainer import Trainer
from ruleout.errors import RuleOutWarning


@pytest.fixture
def epochs(monkeypatch):
    """Every epoch ends in a checkpoint. They are counted, and `stop` is the one that is cut."""
    count, train = {"done": 0, "stop": None}, Trainer._one_epoch

    def counted(*arguments):
        if count["done"] == count["stop"]:
            count["stop"] = None
            raise KeyboardInterrupt
        count["done"] += 1
        return train(*arguments)

    monkeypatch.setattr(context, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(Trainer, "_one_epoch", counted)
    return count


@pytest.mark.parametrize(
    "options",
    [
        {"model": "mlp"},
        {"model": "linear", "loss": "free", "learning_rate": 1.0},
        {"model": "linear", "loss": "log", "selection": "learn"},
        {"model": "linear", "loss": "log", "memory": 1e-6},
        {"model": "cnn"},
    ],
)
def test_resuming_repeats_no_epoch_and_changes_nothing(tmp_path, epochs, pictures, options):
    x, _, y = (part[: 1300 if "memory" in options else 150] for part in pictures)
    model = RuleOutClassifier(epochs=4, checkpoints=tmp_path / "kept", selection="uniform")
    expected, history = model.set_params(**options).fit(x, y).predict_proba(x), model.history_
    total = epochs["done"]
    epochs.update(done=0, stop=total - 2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(x, y)
    model.fit(x, y)
    assert epochs["done"] == total
    assert model.summary_[-1] == "The fit was resumed from a checkpoint."
    np.testing.assert_array_equal(model.predict_proba(x), expected)
    assert model.history_ == history
    assert not (tmp_path / "kept").exists()


@pytest.fixture
def stopped(tmp_path, epochs, clouds):
    x, _, y = (part[::30] for part in clouds)
    model = RuleOutClassifier("linear", "log", "uniform", epochs=4, checkpoints=tmp_path)
    epochs["stop"] = 2
    with pytest.raises(KeyboardInterrupt):
        model.fit(x, y)
    epochs["done"] = 0
    return model, x.copy(), y


def test_other_data_starts_afresh_and_keeps_the_old_checkpoint(tmp_path, epochs, stopped):
    model, x, y = stopped
    x[77, 0] += 1
    with pytest.warns(RuleOutWarning, match="other data or options"):
        model.fit(x, y)
    assert epochs["done"] == 4
    assert len(list(tmp_path.iterdir())) == 1


def test_a_damaged_checkpoint_is_passed_over(tmp_path, epochs, stopped):
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.warns(RuleOutWarning, match="is damaged"):
        stopped[0].fit(*stopped[1:])
    assert epochs["done"] == 4


def test_a_checkpoint_that_cannot_be_written_does_not_stop_the_fit(tmp_path, epochs, stopped):
    (tmp_path / "file").touch()
    with pytest.warns(RuleOutWarning, match="No checkpoint can be written"):
        stopped[0].set_params(checkpoints=tmp_path / "file" / "inside").fit(*stopped[1:])
    assert epochs["done"] == 4


def test_the_command_resumes_with_no_flag(command, tmp_path, epochs, clouds):
    x, _, y = (part[::30] for part in clouds)
    rows = pd.DataFrame(x, columns=list("abcdef")).assign(wrong=np.asarray(y).argmax(axis=1))
    rows.to_csv("rows.csv", index=False)
    line = "fit rows.csv --not wrong --model linear --loss log --epochs 4 --out model"
    epochs["stop"] = 3
    command(line, status=130)
    assert (tmp_path / "model.checkpoints").is_dir()
    assert "resumed from a checkpoint" in command(line).out
    assert epochs["done"] == 4
    assert {file.name for file in tmp_path.iterdir()} == {"rows.csv", "model"}
    assert load("model").checkpoints is None
