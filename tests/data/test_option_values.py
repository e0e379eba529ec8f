import numpy as np
import pandas as pd
import pytest

from ruleout._data.option_values import read_classes, read_costs, read_selection
from ruleout.errors import InputError, RuleOutWarning

CLASSES = np.array(["a", "b", "c"])


@pytest.mark.parametrize(
    "value", ['x, "Café, bar",01', "x;Café, bar;01", '["x", "Café, bar", "01"]']
)
def test_classes_on_the_command_line(value):
    assert read_classes(value) == ["x", "Café, bar", "01"]


@pytest.mark.parametrize("text", ["x\nCafé, bar\n01", 'class\r\nx\r\n\r\n"Café, bar"\r\n01\r\n'])
def test_classes_in_a_file(tmp_path, text):
    (tmp_path / "names.csv").write_bytes(text.encode("utf-16"))
    assert read_classes(str(tmp_path / "names.csv")) == ["x", "Café, bar", "01"]


@pytest.mark.parametrize(
    "text",
    [
        "0,.25,.75\n.5,0,.5\n.9,.1,0",
        "0 0.25 0.75\n0.5 0 0.5\n0.9 0.1 0",
        "a,b,c\n0,25%,75%\n50%,0,50%\n90%,10%,0",
        ";c;b;a\nb;0,5;0;0,5\na;0,75;0,25;0\nc;0;0,1;0,9",
        ",0,1,2\n0,0,.25,.75\n1,.5,0,.5\n2,.9,.1,0",
        "c,b,a,true,note\n.75,.25,0,a,x\n.5,0,.5,b,\n0,.1,.9,c,\n",
        "a,0,.25,.75\nb,.5,0,.5\nc,.9,.1,0",
    ],
)
def test_a_matrix_with_or_without_names(tmp_path, text):
    (tmp_path / "q.csv").write_text(text)
    found = read_selection(str(tmp_path / "q.csv"), (), CLASSES)
    np.testing.assert_allclose(found, [[0, 0.25, 0.75], [0.5, 0, 0.5], [0.9, 0.1, 0]])


def test_a_bad_matrix_is_refused_by_file(tmp_path):
    (tmp_path / "q.csv").write_text("0,1\n1,0")
    with pytest.raises(InputError, match=r"q\.csv: The selection matrix has shape \(2, 2\)"):
        read_selection(str(tmp_path / "q.csv"), (), CLASSES)
    with pytest.raises(InputError, match="Did you mean 'uniform'"):
        read_selection("unifrom", ("uniform",), CLASSES)


@pytest.mark.parametrize("header", ["", ",c,b,aa\n"])
def test_a_matrix_with_wrong_names_is_not_read_by_position(tmp_path, header):
    rows = "a,.75,.25,0\nb,.5,0,.5\nc,0,.1,.9" if header else "x,y,z\n0,.5,.5\n.5,0,.5\n.5,.5,0"
    (tmp_path / "q.csv").write_text(header + rows)
    with pytest.raises(InputError, match="have the classes 'a', 'b', 'c' above them"):
        read_selection(str(tmp_path / "q.csv"), (), CLASSES)


MISSING = [[0, 1, 1], [2.5, 0, 2.5], [10, 10, 0]]


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,0,1,1\nb,2.5,0,2.5\nc,10,10,0",
        "true;C;B;A\nC;;10;10\nA;1;1;-\nB;2,5;0;2,5",
        ",a,b,c,d\na,0,1,1,7\nb,2.5,0,2.5,7\nc,10,10,0,7\nd,7,7,7,0",
        "0,1,1\n2.5,0,2.5\n10,10,0",
        "c,10\na,1\nb,2.5",
        "c,a,b\n10,1,2.5",
        ";A;B;C\ncost;1;2,5;10",
        "Costs of a miss\n\nclass;cost\nA;1\n\nB;2,5\nC;10\n",
        "class,why,cost\na,cheap,1\nb,,2.5\nc,kills 3 cows,10",
        "cost,class\n$1,a\n$2.50,b\n$10,c",
    ],
)
def test_costs_in_a_file(tmp_path, text):
    (tmp_path / "costs.csv").write_text(text)
    np.testing.assert_allclose(read_costs(tmp_path / "costs.csv", CLASSES), MISSING)


def test_a_thousand_among_semicolons(tmp_path):
    (path := tmp_path / "costs.csv").write_text("class;cost\na;100\nb;100\nc;1.000\n")
    with pytest.warns(RuleOutWarning, match="row 4, column 'cost'.*thousands"):
        assert read_costs(path, CLASSES).max(axis=1).tolist() == [100, 100, 1000]


def test_a_title_above_costs_is_no_sign_of_a_cut_file(tmp_path, recwarn):
    (path := tmp_path / "costs.csv").write_text(
        "Costs, in euros\n,a,b,c\na,0,1,1\nb,2.5,0,2.5\nc,10,10,0"
    )
    np.testing.assert_allclose(read_costs(path, CLASSES), MISSING)
    assert not recwarn.list
    path.write_text(path.read_text().removesuffix("0,0"))
    with pytest.warns(RuleOutWarning, match="row 5: there are fewer cells"):
        read_costs(path, CLASSES)


@pytest.mark.parametrize(
    "costs",
    [
        MISSING,
        [1, 2.5, 10],
        {"c": 10, "a": 1, "b": 2.5},
        {"c": {"a": 10, "b": 10}, "a": {"b": 1, "c": 1}, "b": {"a": 2.5, "c": 2.5}},
        pd.Series({"c": 10, "a": 1, "b": 2.5}),
        pd.DataFrame(MISSING),
        pd.DataFrame({"c": [10], "a": [1], "b": [2.5]}),
        pd.DataFrame(MISSING, CLASSES, CLASSES).to_dict("index"),
        pd.DataFrame(MISSING, columns=CLASSES),
        pd.DataFrame(MISSING, CLASSES, CLASSES).iloc[::-1, [1, 2, 0]],
        pd.DataFrame({"class": ["c", "a", "b"], "cost": [10, 1, 2.5]}),
    ],
)
def test_costs_from_python(costs):
    np.testing.assert_allclose(read_costs(costs, CLASSES), MISSING)


@pytest.mark.parametrize(
    "text",
    ["0,1\n9,0", "0,1\n1,9", "class,cost\n0,1\n1,9", "0,1\n0,1\n9,0", ",1,0\n1,0,9\n0,1,0"],
)
def test_costs_of_the_classes_0_and_1(tmp_path, text):
    (tmp_path / "costs.csv").write_text(text)
    matrix, pairs = pd.DataFrame([[0, 1], [9, 0]]), pd.DataFrame({"class": [0, 1], "cost": [1, 9]})
    for costs in (tmp_path / "costs.csv", {0: 1, 1: 9}, matrix.values, matrix[::-1], pairs[::-1]):
        assert read_costs(costs, np.arange(2)).tolist() == [[0, 1], [9, 0]]


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ("a,1\nb,2\ncc,3", "has no cost for 'c'"),
        ("class,cost\nc,10", "has no cost for 'a', 'b'"),
        ("a,b\n1,2", "has no cost for 'c'"),
        (",a,b,c\na,0,1,1\nb,1,0,1", "has no cost for 'c'"),
        (",a,b\na,0,1\nb,1,0\nc,1,1", "has no cost for 'c'"),
        ("a,b,c\n1,2,-3", "missing 'c' is '-3'"),
        ([1, 2], r"'c'. It is \[1, 2\].$"),
        ("a,1\nb,2\nc,3\nc,4", "names 'c' more than once"),
        ("a,1\nb,\nc,3", "missing 'b' is empty"),
        ("a,1\nb,2\nc,-3", "missing 'c' is '-3'"),
        ("1,0,0\n0,1,0\n0,0,1", "taking 'a' for 'b' .* no less than the 1"),
        ("a,1\nb,2\nc,inf", "row 3.* infinite"),
        ("a,0\nb,0\nc,0", "no mistake costs anything"),
        ("0,1\n1,0", r"shape \(2, 2\)"),
        ({"a": 1, "b": 2}, "^costs has no cost for 'c'"),
        ({}, "costs"),
        (np.ones((2, 3)), "a row for each of 'a', 'b', 'c'"),
        (3, "costs must be a file.* It is 3.$"),
    ],
)
def test_bad_costs_are_refused(tmp_path, costs, message):
    if isinstance(costs, str):
        (tmp_path / "costs.csv").write_text(costs)
        costs = str(tmp_path / "costs.csv")
    with pytest.raises(InputError, match=message):
        read_costs(costs, CLASSES)
