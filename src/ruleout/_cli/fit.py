"""`ruleout check` and `ruleout fit`."""

from dataclasses import asdict, dataclass
from typing import Annotated

from cyclopts import Parameter

from ruleout._cli import options
from ruleout._cli.output import WARNINGS, check_outputs, say, say_result

HOLDOUT = 0.2


@dataclass(frozen=True)
class Training:
    """The options that go to the classifier.

    Args:
        model: auto, linear, kernel, mlp, trees, graph, finetune, cnn, resnet32 or densenet22.
        loss: auto, or a method's name, such as likelihood, log or l-w.
        selection: How the --not labels were picked: auto, uniform, learn, unknown, or a file
            that holds the selection matrix.
        decompose: For losses that take one label at a time: split a row's labels before or
            after shuffling.
        epochs: A network's passes over the rows.
        learning_rate: A network's learning rate.
        weight_decay: A network's weight decay.
        batch_size: A network's rows a step.
        device: auto, cpu, cuda or mps.
        holdout: The share of rows that is kept from training to estimate the accuracy.
        memory: About how many gigabytes of rows to work on at once. Larger data is streamed.
    """

    model: str = "auto"
    loss: str = "auto"
    selection: str = "auto"
    decompose: str = "after"
    encoder: options.Encoder = "auto"
    time_limit: options.TimeLimit = None
    epochs: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int | None = None
    device: str = "auto"
    holdout: float = HOLDOUT
    memory: float = options.MEMORY


DEFAULTS = Training()


def check(
    data: options.Data,
    /,
    *,
    labels: options.Labels = options.NO_LABELS,
    columns: options.Columns = options.NO_COLUMNS,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Show what `fit` would understand of a file, and give its warnings, without training."""
    from ruleout._data import description
    from ruleout._data.dataset import opened

    dataset = opened(data, labels, columns, sheet, encoding, options.MEMORY)
    _ = dataset.require_labels(), dataset.weights
    say_result(json, description.fields(dataset), repr(dataset))


def fit(
    data: options.Data,
    /,
    *,
    out: Annotated[str, Parameter(name=["--out", "-o"], allow_leading_hyphen=True)],
    labels: options.Labels = options.NO_LABELS,
    columns: options.Columns = options.NO_COLUMNS,
    training: Annotated[Training, Parameter(name="*", group=options.TRAINING)] = DEFAULTS,
    report: options.Report = None,
    seed: options.Seed = 0,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Train a classifier, and estimate its accuracy on rows that neither trained nor chose it.

    Every column that no option names is a feature. `ruleout check` shows how they are read.
    A long fit keeps checkpoints beside the model file, and the same command resumes from them.

    Args:
        out: The model file to write.
    """
    import ruleout
    from ruleout._data import description
    from ruleout._data.dataset import opened
    from ruleout._data.option_values import read_selection
    from ruleout._training.context import launched_rank

    inputs = [data, training.selection, training.encoder, *labels.files]
    check_outputs(inputs, json, out=(out, "model"), report=(report, "report"))
    dataset = opened(data, labels, columns, sheet, encoding, training.memory)
    classes = dataset.require_labels(may_be_blank=training.encoder not in ("auto", "none")).classes
    selection = read_selection(training.selection, options.SELECTIONS, classes)
    follows = bool(launched_rank())  # Under torchrun, the first worker speaks and writes.
    understood = description.sections(dataset, most=10)
    if not (json or follows):
        say(description.as_text(understood), "")

    model = ruleout.RuleOutClassifier(
        **{**asdict(training), "selection": selection},
        random_state=seed,
        checkpoints=f"{out}.checkpoints",
        verbose=True,
    ).fit(dataset)
    if follows:
        return
    model.save(out)
    if report is not None:
        model.to_html(report, dataset)

    from ruleout._cli.evaluate import estimate_fields
    from ruleout._report.words import AUDIT_HINT, estimate_lines

    estimate = model.estimate_
    fields = {"summary": model.summary_, "estimate": estimate and estimate_fields(estimate)}
    lines = [line for line in model.summary_ if line not in WARNINGS]
    lines += estimate_lines(estimate) if estimate else [_no_estimate(training)]
    if labels.is_ and labels.votes and not labels.trusted:
        lines.append(f"If the --is labels are sure, say so: --trusted {labels.is_[0]}")
    if model.comparison_:
        lines.append(str(model.comparison_))
        fields["comparison"] = estimate_fields(model.comparison_, "difference")
    if model.selection_ != "uniform" or (estimate and estimate.value is None):
        lines.append(AUDIT_HINT)
    lines.append(f"Saved the model to {out}.")
    if report is not None:
        lines.append(f"Wrote the report to {report}.")
    say_result(json, description.fields(dataset) | fields | {"out": out}, *lines)


def _no_estimate(training: Training) -> str:
    why = "there are too few labelled rows or groups to set some aside"
    return (
        f"There is no accuracy, since {why if training.holdout else '--holdout is 0'}. "
        "`ruleout evaluate` gives one from other labelled rows."
    )
