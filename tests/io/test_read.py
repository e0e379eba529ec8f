import io
import json
import math

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ruleout._io.read import TableFile, read_table
from ruleout.errors import InputError, RuleOutWarning


@pytest.fixture
def read(tmp_path):
    def read(data, expect=(), sheet=None):
        (tmp_path / "data").write_bytes(data.encode() if isinstance(data, str) else data)
        (table,) = TableFile(tmp_path / "data", expect, sheet, math.inf)
        return {name: cells.to_pylist() for name, cells in table.columns.items()}

    return read


def saved(save, *arguments, **options):
    save(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


def test_cells_stay_as_typed(read):
    assert read("a,b\nNA,01\nNone,3.0\n") == {"a": ["NA", "None"], "b": ["01", "3.0"]}


@pytest.mark.parametrize(
    "text",
    ["sep=;\na;b\n1;x\n2;y", 'a, b\n1, "x"\n2, "y"\n', "a  b\n1  x\n2  y\n", "a,b,\n1,x,\n2,y,\n"],
)
def test_layouts(read, text):
    assert read(text) == {"a": ["1", "2"], "b": ["x", "y"]}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a,b\n1,x\na,b\n2,y\n3,z", "row 3: this holds the header again"),
        ("Report\n\na,b\n1,x\n2,y\n3,z", "starts at row 3"),
        ("a,b\nkg,\n1,x\n2,y\n3,z", "row 2: this holds units"),
        ("a,b\n1,x\n2,y\n3,z\n# end", "row 5: a remark"),
    ],
)
def test_rows_that_are_no_data_go_with_a_warning(read, text, said):
    with pytest.warns(RuleOutWarning, match=said):
        assert read(text) == {"a": ["1", "2", "3"], "b": ["x", "y", "z"]}


def test_a_stray_quote_swallows_no_rows(read):
    with pytest.warns(RuleOutWarning, match="row 2: a quote never closes"):
        assert read('a,b\n"5 inch,x\n2,y\n"3",z\n')["b"] == ["x", "y", "z"]


def test_a_file_without_a_header_keeps_its_first_row(read):
    assert read("1,2,x\n3,4,y\n")["column_3"] == ["x", "y"]


@pytest.mark.parametrize("text", ["a,b\n1,ham\n2,spam\n3,ham", "a,b\nx,spam\ny,ham\nz,spam"])
def test_a_class_given_for_a_column_doesnt_make_its_row_the_header(read, text):
    assert list(read(text, ["spam"])) == ["a", "b"]


def test_json_in_a_fence_or_with_comments(read):
    assert read('```json\n{"a": 1}\n# checked\n{"a": 2}\n```\n') == {"a": [1, 2]}


def test_columns_that_share_a_name(read):
    with pytest.warns(RuleOutWarning, match="'a_2'"):
        assert read("a,a\nx,y\n") == {"a": ["x"], "a_2": ["y"]}


@pytest.mark.parametrize("orient", ["records", "columns", "split", "table"])
def test_json_as_pandas_writes_it(read, orient):
    text = pd.DataFrame({"a": [1, 2], "b": ["x", None]}).to_json(orient=orient)
    found = read(text)
    assert (found["a"], found["b"]) == ([1, 2], ["x", None])


def test_sheets(read):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for title in ("Old", "New"):
        sheet = book.create_sheet(title)
        sheet.append(["size", "not"])
        sheet.append([1, title])
    data = saved(book.save)
    with pytest.warns(RuleOutWarning, match="'Old' is read"):
        assert read(data, ["not"])["not"] == ["Old"]
    assert read(data, sheet="new")["not"] == read(data, sheet="3")["not"] == ["New"]
    with pytest.raises(InputError, match=r"no sheet 'Neww'\. Did you mean 'New'"):
        read(data, sheet="Neww")


def test_numpy(read):
    matrix = np.array([[1.5, 2], [3, 4]], dtype=">f8")
    assert read(saved(np.save, matrix)) == {"column_1": [1.5, 3], "column_2": [2, 4]}
    packed = saved(np.savez_compressed, X=matrix, y=np.array(["a", "b"]))
    assert read(packed) == {"X": [[1.5, 2], [3, 4]], "y": ["a", "b"]}


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("sep=;\n", "no rows of data"),
        ("[]", "no rows of data"),
        ('a,b\n"x\ny",1\n2,3,4\n', "line 4: the row has 3 cells, but the header has 2"),
        (json.dumps({"a": 1}) + '\n{"a": ', "line 2: this isn't valid JSON"),
        ("<!DOCTYPE html><p>Sign in", "a web page"),
        (b"\x80\x04\x95", "a pickle"),
        (saved(np.save, np.array([{}], dtype=object)), "pickled Python objects"),
        (saved(np.save, np.zeros(100))[:-8], "cut or damaged NumPy"),
        (saved(np.save, np.array(["a"]))[:-1] + b"\x7f", "isn't Unicode"),
        (pd.DataFrame({"a": [1]}).to_parquet()[:-8], "cut or damaged Parquet"),
        (saved(openpyxl.Workbook().save)[:-30], "cut or damaged xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_cause(read, data, said):
    with pytest.raises(InputError, match=said):
        read(data)


def test_a_mistyped_file_name(tmp_path):
    (tmp_path / "tickets.csv").touch()
    with pytest.raises(InputError, match=r"Did you mean 'tickets\.csv'"):
        read_table(tmp_path / "ticket.csv")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("between", [0, 1, 30])
@pytest.mark.parametrize("below", [[], ["5,x,cat"], ['5, "x",cat']])
def test_two_stray_quotes_around_rows_get_a_warning(read, ending, between, below):
    lines = ["a,b,c", "1,x,dog", '2,"big,cat', *["3,x,dog"] * between, '4,15",fox', *below]
    with pytest.warns(RuleOutWarning, match=f"line 3: a quote .* closes on line {4 + between}"):
        read(ending.join(lines))


@pytest.mark.filterwarnings("error")
def test_prose_on_several_lines_gets_no_warning(read):
    assert read('a,b\n"Hi, Jo\nWell, no\nBye",x\n')["a"] == ["Hi, Jo\nWell, no\nBye"]


@pytest.mark.parametrize("expect", [(), ["not"]])
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('"a" "not"\n"1" 0.5 "fox"\n"2" NA "dog"\n', ["1", "2"]),
        ('"a" "not"\n"Mazda RX4" 0.5 fox\n"Fiat" NA dog\n', ["Mazda RX4", "Fiat"]),
        ('"a"\t"not"\n"x"\t0.5\t"fox"\n"y"\tNA\t"dog"\n', ["x", "y"]),
        ("a not\n1 0.5 fox\n2 NA dog\n", ["1", "2"]),
    ],
)
def test_tables_as_r_writes_them(read, text, names, expect):
    assert read(text, expect) == {"column_1": names, "a": ["0.5", "NA"], "not": ["fox", "dog"]}


def test_a_separator_after_each_row_makes_no_row_names(read):
    assert read("a,b\n1,x,\n2,y,\n") == {"a": ["1", "2"], "b": ["x", "y"]}


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1250", ["Zgubiłem kartę płatniczą", "Proszę o szybką odpowiedź", "Dziękuję"]),
        ("cp1251", ["Я потерял карту", "Где мой заказ", "Спасибо за помощь"]),
        ("cp1252", ["J'ai perdu ma carte", "Où est ma commande", "Très déçu"]),
        ("cp1253", ["Έχασα την κάρτα μου", "Πού είναι η παραγγελία", "Ευχαριστώ πολύ"]),
        ("big5", ["我的信用卡遺失了", "請問訂單在哪裡", "謝謝你的幫忙"]),
        ("gb18030", ["我的信用卡丢失了", "请问订单在哪里", "谢谢你的帮忙"]),
        ("euc_jp", ["カードをなくしました", "注文はどこですか", "ありがとうございます"]),
        ("cp932", ["カードをなくしました", "注文はどこですか", "ありがとうございます"]),
        ("cp949", ["카드를 잃어버렸어요", "주문은 어디에 있나요", "감사합니다"]),
    ],
)
def test_encodings_that_are_guessed(read, encoding, texts):
    data = "".join(f"{text},a\n" for text in ["text", *texts]).encode(encoding)
    with pytest.warns(RuleOutWarning, match="isn't UTF-8"):
        assert read(data, ["text"])["text"] == texts


@pytest.mark.parametrize(
    "word", ["naïve", "señor", "crème", "Ærø", "smörgås", "città", "coração", "£5", "m²", "“ok”"]
)
@pytest.mark.parametrize("n_rows", [1, 20, 300])
def test_one_accented_word_is_windows_1252(read, word, n_rows):
    rows = "".join(f"item {n},{n * 3.5},{'abc'[n % 3]}\n" for n in range(n_rows))
    with pytest.warns(RuleOutWarning, match="read as cp1252"):
        assert read(f"name,size,not\n{rows}{word},3,a\n".encode("cp1252"))["name"][-1] == word


def test_a_pattern_shows_the_header_below_notes(read):
    text = "made by,the router\nmodel_a,model_b\ncat,dog\nfox,dog\n"
    with pytest.warns(RuleOutWarning, match="starts at row 2"):
        assert read(text, ["model_*"]) == {"model_a": ["cat", "fox"], "model_b": ["dog", "dog"]}
