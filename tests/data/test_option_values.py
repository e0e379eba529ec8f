import numpy as np
import pytest

from ruleout._data.option_values import read_classes, read_selection
from ruleout.errors import InputError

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
