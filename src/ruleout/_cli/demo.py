"""`ruleout demo`."""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ruleout._cli.output import say
from ruleout.errors import InputError

LABELS_A_ROW = 3
TEST_ROWS = 400


def demo(*, out: Annotated[str, Parameter(name=["--out", "-o"])] = "ruleout-demo") -> None:
    """Learn to read handwritten digits from labels that only say which digits each is not.

    It shows each command as it runs it, and leaves the files for you to run them again.

    Args:
        out: The folder for the files.
    """
    from ruleout._cli import run

    folder = Path(out).absolute() if out.startswith("-") else Path(out)
    names = ["digits.csv", "test.csv", "train.csv", "model.ruleout", "predictions.csv"]
    names += ["report.html"]
    digits, test, train, model, predictions, report = (str(folder / name) for name in names)
    if not _is_ours(Path(digits)) and (taken := [n for n in names if (folder / n).exists()]):
        raise InputError(f"The demo would overwrite {folder / taken[0]}. Give --out a new folder.")
    _write_digits(digits, test)
    steps = {
        f"Hide each true digit, and name {LABELS_A_ROW} digits that it is not.": [
            *("simulate", digits, "--truth", "digit", "--size", str(LABELS_A_ROW), "--out", train)
        ],
        "Train on those labels alone.": [
            *("fit", train, "--not", "not", "--model", "kernel", "--out", model),
            *("--report", report),
        ],
        "Predict new rows.": ["predict", model, test, "--out", predictions],
        "Check the model against their true digits.": ["evaluate", model, test, "--truth", "digit"],
    }
    say("The data: 8×8 images of digits, by E. Alpaydin and C. Kaynak, from scikit-learn.")
    for purpose, tokens in steps.items():
        say("", f"# {purpose}", f"$ ruleout {shlex.join(tokens)}")
        run(tokens)


def _is_ours(digits: Path) -> bool:
    """Whether an earlier demo wrote this file, and so those beside it."""
    return digits.is_file() and digits.read_bytes().startswith(b"pixel_0_0,pixel_0_1,")


def _write_digits(train: str, test: str) -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    digits = load_digits(as_frame=True).frame.rename(columns={"target": "digit"}).astype(int)
    order = np.random.default_rng(0).permutation(len(digits))
    Path(train).parent.mkdir(parents=True, exist_ok=True)
    digits.take(order[TEST_ROWS:]).to_csv(train, index=False)
    digits.take(order[:TEST_ROWS]).to_csv(test, index=False)
