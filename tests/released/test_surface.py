"""Programs that were written against a release keep working: the surface only grows."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ruleout
from ruleout import errors, losses, papers

BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_PROTOCOLS = "__array__ __call__ __getitem__ __iter__ __len__ __or__ __and__ __add__ __float__"
_ROW = re.compile(r"(?m)^│ [* ]{0,3}([A-Z_]+ |(?:--?[\w-]+ )+)(.*)│$")


@pytest.fixture
def released():
    """The surface of version 0.1.0, with what 0.2.0 added and documented."""
    surface = json.loads(Path("surface.json").read_text())
    added = json.loads(Path("0.2.0/surface.json").read_text())
    surface["names"] += added["names"]
    for part in ("flags", "json"):
        for key, entries in added[part].items():
            surface[part][key] = surface[part].get(key, []) + entries
    surface["signatures"] |= added["signatures"]
    return surface


def public(module):
    names = getattr(module, "__all__", None) or [n for n in vars(module) if n[0] != "_"]
    return {f"{module.__name__}.{name}": getattr(module, name) for name in names}


def everything():
    return public(ruleout) | public(errors) | public(losses) | public(papers)


def members(thing):
    """Those that aren't scikit-learn's or Python's doing."""
    kind = thing if inspect.isclass(thing) else type(thing)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("ruleout")]
    names = {n for n in dir(thing) if n[0] != "_" or n in _PROTOCOLS.split()}
    foreign = {name for base in kind.__mro__ if base not in ours for name in dir(base)}
    names -= foreign - {name for base in ours for name in vars(base)}
    return sorted(name for name in names if not re.fullmatch(r"set_\w+_request", name))


def arguments(function):
    return [
        f"{p.name} {p.kind.name} {'required' if p.default is p.empty else repr(p.default)}"
        for p in inspect.signature(function).parameters.values()
    ]


def signatures():
    """Each function's, class's and method's arguments."""
    found = {}
    for name, thing in everything().items():
        if inspect.isclass(thing):
            if issubclass(thing, Exception):
                continue
            methods = {f"{name}.{member}": getattr(thing, member) for member in members(thing)}
            found |= {
                key: one
                for key, one in methods.items()
                if inspect.isfunction(one) or inspect.ismethod(one)
            }
        if callable(thing):
            found[name] = thing
    return {name: arguments(function) for name, function in found.items()}


def breaks(old, new):
    """The arguments through which a call that suited `old` could fail or change under `new`."""
    old, new = ([one.split(" ", 2) for one in arguments] for arguments in (old, new))
    now = {name: (at, kind, default) for at, (name, kind, default) in enumerate(new)}
    found, known = [], {name for name, _, _ in old}
    for at, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            kept = kind in [one[1] for one in new]
        elif kept := name in now:
            place, kind_now, default_now = now[name]
            kept = kind_now in (kind, "POSITIONAL_OR_KEYWORD")
            kept &= kind not in BY_POSITION or place == at
            kept &= default in ("required", default_now)
        found += [name] * (not kept)
    needed = [n for n, kind, default in new if default == "required" and kind[:4] != "VAR_"]
    return found + [name for name in needed if name not in known]


def names():
    """Each public name, each class's bases, and the attributes of one object of each class."""
    x, truth = np.arange(60.0)[:, None], np.arange(60) // 20
    y, data = ruleout.simulate(truth), papers.Dataset("line", x, truth)
    model = ruleout.RuleOutClassifier("linear", selection="uniform")
    results = papers.sweep(data, "log", trials=1, epochs=1, jobs=1)
    objects = [y, model.fit(pd.DataFrame(x, columns=["x"]), y), losses.get("log"), data, results]
    objects += [ruleout.estimate_accuracy(y, truth), ruleout.estimate_classes(y, truth)]
    found = ["ruleout.__version__"] if hasattr(ruleout, "__version__") else []
    for name, thing in everything().items():
        found.append(name)
        if inspect.isclass(thing):
            ours = [base for base in thing.__mro__[1:] if base in everything().values()]
            others = [base for base in thing.__bases__ if not base.__module__.startswith("ruleout")]
            bases = {one for base in others for one in base.__mro__ if "._" not in str(one)}
            found += [f"{name} is a {base.__name__}" for base in {*ours, *bases} - {object}]
            found += [f"{name}.{m}" for one in objects if type(one) is thing for m in members(one)]
    for frame in ("table", "trials", "curves"):
        found += [f"Results.{frame} has {column}" for column in getattr(results, frame)]
    found += [f"published() has {column}" for column in papers.published()]
    return sorted(found + [f"loss {name}" for name in losses.names()])


def flags(run, command):
    """From the help: the arguments by place, and each flag with its choices and default."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "1000")
        page = run(f"{command} --help")
    found, places = [], 0
    for spelling, rest in _ROW.findall(page):
        for word in spelling.split():
            if word[0] != "-":
                word = f"argument {(places := places + 1)}"
            found += [word] + [f"{word} is optional"] * ("[required]" not in rest)
            found += [f"{word} is by default {v}" for v in re.findall(r"\[default: (.*?)]", rest)]
            for choices in re.findall(r"\[choices: (.*?)]", rest):
                found += [f"{word} takes {choice}" for choice in choices.split(", ")]
    return found


def keys(value, path=""):
    """The path to each value in some JSON, and what type it has."""
    if isinstance(value, dict):
        return sorted({one for key in value for one in keys(value[key], f"{path}.{key}")} | {path})
    if isinstance(value, list):
        return sorted({one for item in value for one in keys(item, f"{path}[]")} | {path})
    kind = {bool: "boolean", str: "text", int: "number", float: "number"}.get(type(value))
    return [path, f"{path}: {kind}"] if kind else [path]


def json_keys(run, line):
    # Whether there is anything to warn of or to note is no part of the surface.
    found = keys(json.loads(run(f"{line} --json")))
    return [key for key in found if key and not re.search(r"(warnings|notes)\[]", key)]


def later_names():
    """The attributes and columns of the results that version 0.2.0 brought."""
    frame = pd.DataFrame({"x": np.arange(300.0), "class": np.arange(300) // 100})
    data, how = ruleout.read(frame, is_="class"), {"model": "linear"}
    model = ruleout.RuleOutClassifier("linear", holdout=0.2).fit(data)
    cleaned, plan = ruleout.clean(data, **how), ruleout.plan(data, **how)
    evaluation = ruleout.evaluate(model, ruleout.read(frame.assign(x=frame.x + 0.5), is_="class"))
    objects = [data, model, cleaned, plan, evaluation]
    frames = {
        "Cleaned.items": cleaned.items,
        "Cleaned.labellers": cleaned.labellers,
        "Plan.forecasts": plan.forecasts,
        "Evaluation.thresholds": evaluation.thresholds,
    }
    found = [f"ruleout.{type(one).__name__}.{name}" for one in objects for name in members(one)]
    return found + [f"{name} has {column}" for name, frame in frames.items() for column in frame]


def routes(reviewing):
    for shade in range(4):
        Image.new("L", (8, 8), 60 * shade).save(f"{shade}.png")
    Path("photos.csv").write_text("photo\n0.png\n1.png\n2.png\n3.png\n")
    line = "photos.csv --image photo --classes a,b,c --mode propose --answers new.csv"
    found = []
    with reviewing(f"{line} --encoder none --no-browser") as send:

        def note(route, **body):
            status, content = send(route, body or None)
            parts = keys(content) if isinstance(content, dict) else [content]
            found.extend(f"{route} {status} {part}".strip() for part in parts)
            return content

        for route in ("GET /", "GET /image/0/0", "GET /image/9/0"):
            note(route)
        first = turn = note("GET /state")["turn"]
        for answer in ("yes", "no", "skip"):
            turn = note("POST /answer", turn=turn, answer=answer)["turn"]
        note("POST /answer", turn=turn, answer="maybe")
        note("POST /answer", turn=first, answer="yes")
        note("POST /undo", turn=turn)
    return sorted(set(found))


def missing(old, new):
    return sorted(set(old) - set(new))


def test_names_and_attributes(released):
    assert missing(released["names"], names() + later_names()) == []


def test_arguments(released):
    now = signatures()
    assert missing(released["signatures"], now) == []
    broken = {name: breaks(old, now[name]) for name, old in released["signatures"].items()}
    assert {name: arguments for name, arguments in broken.items() if arguments} == {}


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        (lambda a, b=1, d=0, *, c=2, e=3: 0, []),
        (lambda a=0, b=1, c=2: 0, []),
        (lambda a, d=0, b=1, *, c=2: 0, ["b"]),
        (lambda a, *, b=1, c=2: 0, ["b"]),
        (lambda a, /, b=1, *, c=3: 0, ["a", "c"]),
        (lambda a, b=1, *, d: 0, ["c", "d"]),
    ],
)
def test_what_counts_as_a_break(new, broken):
    assert breaks(arguments(lambda a, b=1, *, c=2: 0), arguments(new)) == broken


def test_commands_and_flags(released, run):
    for command, old in released["flags"].items():
        assert missing(old, flags(run, command)) == [], command


def test_json_keys(released, run):
    for line, old in released["json"].items():
        assert missing(old, json_keys(run, line)) == [], line


def test_routes(released, reviewing):
    assert missing(released["routes"], routes(reviewing)) == []
