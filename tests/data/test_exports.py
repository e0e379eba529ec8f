"""Simulated labels in the shapes that labelling tools export, read as the manual says."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruleout
from ruleout.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")

CLASSES = ["card", "fee", "loan"]
ITEMS = [(n, f"message {n} about my {CLASSES[n % 3]}", CLASSES[n % 3]) for n in range(12)]
LINES = [(*item, who) for item in ITEMS for who in (1, 2)]
WHEN = "2024-01-31T10:00:00Z"


def other(name):
    return CLASSES[CLASSES.index(name) - 1]


def choice(name, question="topic"):
    return {"from_name": question, "to_name": "text", "value": {"choices": [name]}}


def studio(n, text, name):
    notes = [{"completed_by": who, "result": [choice(name)], "task": n} for who in (1, 2)]
    void = [{"was_cancelled": True}, {"skipped": True}, {"last_action": "rejected"}]
    void.append({"reviews": [{"accepted": False}]})
    notes.append({"completed_by": 3, "result": [choice("spam")]} | void[n % 4])
    notes[0] |= {"last_action": "accepted", "reviews": [{"accepted": False}, {"accepted": True}]}
    own = {"id": n, "inner_id": n, "project": 1, "created_at": WHEN, "total_annotations": 2}
    guess = [{"score": n / 20, "result": [choice(name)]}]
    return own | {"data": {"text": text}, "annotations": notes, "predictions": guess, "meta": {}}


def studio_line(n, text, name, who):
    own = {"annotation_id": 2 * n + who, "annotator": who, "created_at": WHEN, "id": n}
    own["history"] = json.dumps([{"result": [choice(name)]}])
    return own | {"label": name, "lead_time": n / 3, "text": text, "updated_at": WHEN}


def prodigy(n, text, answer, **said):
    own = {"_input_hash": -n, "_task_hash": n, "_timestamp": 17 + n, "_annotator_id": "a"}
    return {"text": text, "meta": {"score": n / 20}, **said, "answer": answer} | own


def argilla(n, text, name):
    said = {"label": [{"value": name, "user_id": f"u{who}"} for who in (1, 2)]}
    guess = {"label": {"value": name, "score": n / 20, "agent": "model"}}
    own = {"id": f"r{n}", "status": "completed", "_server_id": f"s{n}", "metadata": {}}
    return own | {"fields": {"text": text}, "responses": said, "suggestions": guess, "vectors": {}}


def argilla_flat(n, text, name):
    return {"id": f"r{n}", "status": "completed", "_server_id": f"s{n}", "text": text} | {
        "label.responses": [name, other(name), name],
        "label.responses.users": ["u1", "u2", "u3"],
        "label.responses.status": ["submitted", "discarded", "submitted"],
        "label.suggestion": name,
        "label.suggestion.score": n / 20,
    }


def turk(n, text, name, who, status="Approved"):
    own = {"HITId": f"H{n}", "Title": "Sort", "Reward": "$0.01", "MaxAssignments": 3}
    own |= {"AssignmentId": f"A{n}{who}", "WorkerId": f"W{who}", "AssignmentStatus": status}
    own |= {"SubmitTime": WHEN, "WorkTimeInSeconds": n, "Last7DaysApprovalRate": "100% (9/9)"}
    return own | {"Input.text": text, "Answer.category.label": name, "Approve": "x"}


def zooniverse(n, text, name, who):
    answers = [{"task": "T0", "task_label": "Which?", "value": name}]
    answers.append({"task": "T1", "task_label": "Why?", "value": f"reason {n} {who}"})
    own = {"classification_id": 2 * n + who, "user_name": f"u{who}", "user_ip": f"ip{who}"}
    own |= {"workflow_id": 7, "created_at": WHEN, "metadata": json.dumps({"session": str(n)})}
    subject = {str(n): {"retired": {"id": n} if n % 2 else None, "text": text}}
    cells = {"annotations": json.dumps(answers), "subject_data": json.dumps(subject)}
    return own | cells | {"subject_ids": n}


def toloka(n, text, name, who, status="APPROVED"):
    own = {"task_id": f"t{n}", "worker_id": f"w{who}", "status": status, "reward": n / 100}
    cells = {"INPUT:text": text, "OUTPUT:label": name, "GOLDEN:label": name, "HINT:text": name}
    return cells | {f"ASSIGNMENT:{key}": value for key, value in own.items()}


def crowdflower(n, text, name, who, tainted=False):
    own = {"_unit_id": n, "_id": 9 * n + who, "_tainted": tainted, "_worker_id": who, "_trust": n}
    return own | {"label": name, "label_gold": name, "label_gold_reason": text, "text": text}


def argilla_feedback(n, text, name):
    def answers(value):
        return [{"user_id": f"u{who}", "value": value, "status": "submitted"} for who in (1, 2)]

    discarded = {"user_id": "u3", "value": other(name), "status": "discarded"}
    guess = {"label-suggestion": name, "label-suggestion-metadata": {"score": n / 20}}
    questions = {"label": [*answers(name), discarded], "why": answers(f"reason {n}")}
    return {"text": text, **questions, **guess, "external_id": f"e{n}"}


def jsonl(records):
    return "\n".join(map(json.dumps, records))


def csv(records):
    return pd.DataFrame(records).to_csv(index=False)


OFFERED = [{"id": name, "text": name} for name in CLASSES]
EXPORTS = {
    ("Label Studio", "JSON"): json.dumps([studio(*item) for item in ITEMS]),
    ("Label Studio", "CSV, JSON-MIN"): csv(studio_line(*line) for line in LINES),
    ("doccano", "JSONL, CSV"): jsonl(
        {"id": n, "text": text, "label": [name], "Comments": []} for n, text, name in ITEMS
    ),
    ("Prodigy", "`db-out`, yes or no"): jsonl(
        [prodigy(n, text, "reject", label=other(name)) for n, text, name in ITEMS]
        + [prodigy(n, text, "accept", label=name) for n, text, name in ITEMS]
    ),
    ("Prodigy", "`db-out`, choices"): jsonl(
        prodigy(n, text, answer, options=OFFERED, accept=[chosen])
        for n, text, name in ITEMS
        for answer, chosen in (("accept", name), ("ignore", other(name)))
    ),
    ("Argilla", "`to_json`"): json.dumps([argilla(*item) for item in ITEMS]),
    ("Argilla", "`to_datasets`, `to_list(flatten=True)`"): csv(argilla_flat(*i) for i in ITEMS),
    ("spaCy", "JSONL with `cats`"): jsonl(
        {"text": text, "cats": {one: float(one == name) for one in CLASSES}, "tokens": [{"id": n}]}
        for n, text, name in ITEMS
    ),
    ("Mechanical Turk", "batch results"): csv(
        [turk(*line) for line in LINES] + [turk(*ITEMS[0][:2], "spam", 3, "Rejected")]
    ),
    ("Argilla 1", "a feedback data set"): jsonl(argilla_feedback(*item) for item in ITEMS),
    ("Toloka", "results"): csv(
        [toloka(*line) for line in LINES] + [toloka(*ITEMS[0][:2], "spam", 3, "REJECTED")]
    ),
    ("CrowdFlower", "full report"): csv(
        [crowdflower(*line) for line in LINES] + [crowdflower(*ITEMS[0][:2], "spam", 3, True)]
    ),
    ("Zooniverse", "classifications"): csv(zooniverse(*line) for line in LINES),
    ("WRENCH", "`train.json`"): json.dumps(
        {n: {"data": {"text": t}, "label": n % 3, "weak_labels": [-1, n % 3]} for n, t, _ in ITEMS}
    ),
    ("Snorkel", "the label matrix, as columns"): csv(
        {"text": text, "lf_1": n % 3, "lf_2": [-1, n % 3][n % 2]} for n, text, _ in ITEMS
    ),
}
MANUAL = Path(__file__).parents[2].joinpath("docs", "exports.md").read_text(encoding="utf-8")
COMMANDS = {
    (tool, export): options
    for tool, export, options in re.findall(r"(?m)^\| (.+?) \| (.+?) \| `(--.+?)` \|$", MANUAL)
}


def keywords(options):
    words = shlex.split(options)
    names = [re.sub("^(is|not)$", r"\1_", flag[2:].replace("-", "_")) for flag in words[::2]]
    return dict(zip(names, words[1::2], strict=True))


def assert_read_rightly(data):
    assert data.X.to_numpy().tolist() == [[text] for _, text, _ in ITEMS]
    assert data.y.classes.tolist() in (CLASSES, [0, 1, 2])
    np.testing.assert_array_equal(data.y.mask, ~np.eye(3, dtype=bool)[np.arange(12) % 3])


@pytest.mark.parametrize("export", sorted({*EXPORTS, *COMMANDS}), ids=" ".join)
def test_the_manuals_options_and_the_suggested_ones(tmp_path, export):
    (path := tmp_path / "export").write_text(EXPORTS[export])
    assert_read_rightly(ruleout.read(path, **keywords(COMMANDS[export])))
    with pytest.raises(InputError, match="Try: ") as caught:
        ruleout.read(path, is_="nothing_of_the_kind")
    assert_read_rightly(ruleout.read(path, **keywords(str(caught.value).split("Try: ")[1])))


def test_void_answers_inside_a_row_get_a_note(understand):
    tasks = [studio(*item) for item in ITEMS]
    for task in tasks[:2] + tasks[3:]:
        del task["annotations"][2]
    said = understand(tasks, **keywords(COMMANDS["Label Studio", "JSON"])).said
    assert "line 3: an answer is rejected" in said


def test_a_log_is_known_under_retyped_headings(tmp_path):
    header, rows = EXPORTS[export := ("Zooniverse", "classifications")].split("\n", 1)
    (path := tmp_path / "export").write_text(f"{header.replace('_', ' ').title()}\n{rows}")
    assert_read_rightly(ruleout.read(path, **keywords(COMMANDS[export])))


def test_an_id_and_a_group_may_be_paths():
    cells = [{"key": n // 2, "shop": n // 4, "size": n // 2 / 3} for n in range(8)]
    frame = pd.DataFrame({"data": cells, "label": [*"aabbaabb"]})
    data = ruleout.read(frame, is_="label", id="data.key", group="data.shop")
    assert (list(data.X), data.groups.tolist()) == (["data.size"], [0, 0, 1, 1])
    assert data.ids.tolist() == [*"0123"]


def test_a_large_log_loses_its_void_lines_too(tmp_path):
    lines = [turk(n, f"text {n} here", CLASSES[n % 3], 1) for n in range(200)]
    (path := tmp_path / "batch").write_text(csv([*lines, turk(0, "", "spam", 2, "Rejected")]))
    data = ruleout.read(path, is_="Answer.category.label", id="HITId", memory=1e-5)
    assert not data.scan.is_whole
    assert data.y.classes.tolist() == CLASSES
    assert "row 202: 'AssignmentStatus' is 'rejected'" in data.warnings[0]


def test_answers_to_several_questions_are_not_mixed(tmp_path):
    (path := tmp_path / "export").write_text(EXPORTS["Zooniverse", "classifications"])
    with pytest.raises(InputError, match=r"'T0', 'T1'\. Name one, as in 'annotations\.T0\.value'"):
        ruleout.read(path, is_="annotations.value")


def test_a_table_that_is_no_log_keeps_its_columns_and_rows():
    frame = pd.DataFrame({"score": [0.5, 2.5], "status": ["draft", "open"], "_size": [1.5, 3]})
    data = ruleout.read(frame.assign(label=["a", "b"]), is_="label")
    assert (list(data.X), data.y.sizes.tolist()) == (["score", "status", "_size"], [1, 1])


def test_a_picture_project_of_doccano():
    lines = [{"id": n, "filename": t, "label": [name], "Comments": [name]} for n, t, name in ITEMS]
    assert_read_rightly(ruleout.read(pd.DataFrame(lines), one_of="label"))


def unknown_tool():
    lines = pd.DataFrame(LINES, columns=["job", "text", "pick", "who"])
    return lines.assign(seconds=np.arange(24) / 7, flagged=np.arange(24) == 5, job_status="done")


def test_what_varies_among_an_items_lines_is_no_feature_in_any_tool():
    lines = unknown_tool()
    lines.loc[24] = [0, ITEMS[0][1], "spam", 3, 1.5, False, "Rejected"]
    lines.loc[3, "text"] += " (edited)"
    data = ruleout.read(lines, is_="pick", id="job")
    assert_read_rightly(data)
    assert "'seconds' looks like details of the single label" in " ".join(data.warnings)
    assert list(ruleout.read(lines, is_="pick", id="job", keep="seconds").X) == ["text", "seconds"]


def test_a_status_that_says_no_to_a_suggestion_voids_nothing():
    lines = unknown_tool().assign(job_status=["rejected", "done"] * 12, ok="no")
    assert len(ruleout.read(lines, suggested="pick", answer="ok", id="job").y.statements) == 24


def test_two_rows_that_share_an_id_by_mishap_cost_no_feature():
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["a", "b"])
    frame = frame.assign(key=[0, *range(29)], label=CLASSES * 10, shop=["p"] * 15 + ["q"] * 15)
    data = ruleout.read(frame, is_="label", id="key")
    assert list(data.X) == ["a", "b", "shop"]
    assert "an earlier row with this id has another value" in " ".join(data.warnings)


@pytest.mark.parametrize(
    "write",
    [
        "![{0}.png](https://example.org/a_(1).png =60x) {0}".format,
        "{0} ![](https://example.org/icon.png)".format,
        "![{0}](icon.png)".format,
        '["![a, b](icon.png)\\n{0}"]'.format,
    ],
)
def test_pictures_in_answers(write):
    y = labelled(*map(write, CLASSES), flag="is_")
    assert (y.classes.tolist(), y.mask.argmin(axis=1).tolist()) == (CLASSES, [0, 1, 2])


def test_a_taxonomy_keeps_namesakes_apart_and_reads_a_parent_as_a_shortlist():
    paths = [["Pay", "Other"], ["Post", "Other"], ["Pay", "Card", "Lost"], ["Pay"], ["Help"]]
    frame = pd.DataFrame({"size": np.arange(5) / 2, "label": [{"taxonomy": [p]} for p in paths]})
    classes = ["Help", "Lost", "Pay/Other", "Post/Other"]
    for path in ("label", "label.taxonomy"):
        y = ruleout.read(frame, is_=path).y
        assert y.classes.tolist() == classes
        left = [y.classes[~row].tolist() for row in y.mask]
        assert left == [["Pay/Other"], ["Post/Other"], ["Lost"], ["Lost", "Pay/Other"], ["Help"]]
    later = ruleout.read(frame.iloc[[0, 2]], is_="label", classes=classes).y
    assert later.mask.argmin(axis=1).tolist() == [2, 1]


def test_yes_or_no_to_one_label_makes_two_classes():
    truth = [name == "fee" for _, _, name in ITEMS]
    asked = pd.DataFrame(
        prodigy(n, text, "accept" if name == "fee" else "reject", label="FEE")
        for n, text, name in ITEMS
    )
    scored = asked[["text"]].assign(cats=[{"FEE": 0.9 if yes else 0.2} for yes in truth])
    for data in (
        ruleout.read(asked, suggested="label", answer="answer"),
        ruleout.read(scored, is_="cats"),
        ruleout.read(scored, one_of="cats"),
    ):
        assert data.y.classes.tolist() == ["FEE", "not FEE"]
        assert data.y.mask.tolist() == [[not yes, yes] for yes in truth]
        assert "never mention" not in " ".join(data.warnings)


def labelled(*cells, flag="one_of"):
    frame = pd.DataFrame(
        {"size": np.arange(len(cells)) / 2, "label": pd.Series(cells, dtype=object)}
    )
    return ruleout.read(frame, **{flag: "label"}).y


@pytest.mark.parametrize(
    "cell",
    [
        "a#b",
        '{"cats": {"a": 1, "b": 1, "c": 0}}',
        '{"taxonomy": [["top", "a"], ["top", "b"]]}',
        '[{"label": "a", "score": 0.9}, {"label": "b", "score": 0.6}, {"label": "c", "score": 0}]',
    ],
)
def test_ways_to_write_a_shortlist(cell):
    assert labelled("a", "b", "c", cell).mask[3].tolist() == [False, False, True]


def test_a_hash_may_be_part_of_a_name():
    assert labelled("C", "C#", "F#", "#1").classes.tolist() == ["#1", "C", "C#", "F#"]


@pytest.mark.parametrize(
    "cell",
    ['["a", "b"', '[[0, 2, "a"]]', '{"a": ', '{"value": 3, "user_id": 7}', "[" * 70 + "]" * 70],
)
def test_a_cell_that_cannot_be_read_is_no_class(cell):
    with pytest.raises(InputError, match="is no label"):
        labelled("a", "b", cell)


def test_labels_that_no_option_names():
    names = pd.Series(CLASSES * 8)
    frame = pd.DataFrame({"label": names[:18], "passed": names[18:], "size": names.index / 2})
    assert "'passed' holds the classes' names" in " ".join(
        ruleout.read(frame, is_="label").warnings
    )


KEYS = st.sampled_from(["a", "b", "a.b", "value", "task", "label", "score", "taxonomy", "status"])
PIECES = [*"[]{}(),;|#!:\"'\\ \n.", "a", "b", '"a"', "1", "-1", "1e999", "None", "\\ud83d", "\0"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | KEYS | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
CELLS = VALUES | VALUES.map(json.dumps) | VALUES.map(repr)
PATHS = st.lists(KEYS | st.just(""), max_size=3).map(lambda steps: ".".join(["said", *steps]))


@settings(max_examples=100)
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=3),
    st.sampled_from(["is_", "not_", "one_of", "votes", "counts"]),
    st.just("said") | PATHS,
    st.none() | st.just("who") | PATHS,
)
def test_any_path_into_any_cells(cells, flag, path, by):
    frame = pd.DataFrame([("a", None), ("b", None), *cells], columns=["said", "who"], dtype=object)
    try:
        data = ruleout.read(frame.assign(size=frame.index / 2), **{flag: path}, by=by)
        outcome = len(data.require_labels()) == len(data.X) == len(frame)
    except InputError as error:
        outcome = len(str(error)) < 3000
    assert outcome


def suggested(understand, records):
    with pytest.raises(InputError, match="Try: ") as caught:
        understand(records)
    return str(caught.value).split("Try: ")[1]


def test_a_labellers_fields_are_not_suggested_as_labels(understand):
    tasks = [studio(*item) for item in ITEMS]
    for note in (note for task in tasks for note in task["annotations"]):
        note["completed_by"] = {"id": note["completed_by"], "email": f"u{note['completed_by']}"}
    assert suggested(understand, tasks) == (
        "--is annotations.result.value.choices --by annotations.completed_by.id"
    )


def test_a_column_for_each_class_is_suggested(understand):
    lines = [turk(*line) for line in LINES]
    for line in lines:
        name = line.pop("Answer.category.label")
        line |= {f"Answer.{one}.on": one == name for one in CLASSES}
    options = suggested(understand, lines)
    assert options == "--is 'Answer.*.on' --by WorkerId --id HITId"
    assert_read_rightly(understand(lines, **keywords(options)))


def test_a_second_question_in_a_flat_export(understand):
    lines = [studio_line(*line) | {"prio": ["low", "high"][line[0] % 2]} for line in LINES]
    assert re.findall(r"--is (\w+)", suggested(understand, lines)) == ["label", "prio"]
    options = {"is_": "label", "id": "id"}
    assert "'prio' is taken for data" in understand(lines, **options).said
    assert "taken for data" not in understand(lines, **options, keep="prio").said


def test_choices_are_not_taken_for_suggestions(understand):
    lines = [prodigy(n, text, "accept", options=OFFERED, accept=[n % 3]) for n, text, _ in ITEMS]
    assert "--suggested" not in understand(lines, **keywords(suggested(understand, lines))).said
    lines = [prodigy(n, text, "accept", label=name) for n, text, name in ITEMS]
    assert "--suggested" in understand(lines, is_="label").said


def test_workflows_that_share_a_questions_name(understand):
    lines = [zooniverse(*line) for line in LINES]
    options = keywords(COMMANDS["Zooniverse", "classifications"])
    assert "worded differently" not in understand(lines, **options).said
    lines[0]["annotations"] = json.dumps([{"task": "T0", "task_label": "Clear?", "value": "Yes"}])
    assert "worded differently, 'Clear?', 'Which?'" in understand(lines, **options).said


def test_a_row_with_several_statements_is_named_once(understand):
    tasks = [studio(*item) for item in ITEMS]
    tasks[1]["annotations"][0]["result"] = [choice("loan")]
    options = keywords(COMMANDS["Label Studio", "JSON"])
    assert "line 2: the labels" in understand(tasks, **options, skip_contradictions=True).said


def test_labels_under_their_ids(understand, tmp_path):
    (log := tmp_path / "log.json").write_text(json.dumps({n: name for n, _, name in ITEMS[::-1]}))
    rows = [{"key": n, "text": text} for n, text, _ in ITEMS]
    assert_read_rightly(understand(rows, labels=log, id="key", is_="kind"))
