import pytest

import ruleout
from ruleout._cli import main


@pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")
@pytest.mark.parametrize(("decimals", "separator"), [("999", ";"), ("99", ",")])
def test_a_sheets_numbers_are_read_as_the_tables_were(tmp_path, monkeypatch, decimals, separator):
    monkeypatch.chdir(tmp_path)
    rows = [f"{row},{decimals};{'ab'[row > 3]}" for row in range(1, 7)]
    (tmp_path / "data.csv").write_text("\n".join(["x;team", *rows]))
    ruleout.RuleOutClassifier("linear").fit(ruleout.read("data.csv", is_="team")).save("m")
    assert main(["ask", "m", "data.csv", "-n", "3", "--out", "questions.csv"]) == 0
    assert (tmp_path / "questions.csv").read_text().startswith(f"x{separator}team")
    assert (ruleout.read("questions.csv").X["x"] % 1).round(3).tolist() == [
        float(f".{decimals}")
    ] * 3
