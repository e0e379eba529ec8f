"""`ruleout reproduce`."""

from json import loads
from typing import Annotated

from cyclopts import Group, Parameter

from ruleout._cli import options
from ruleout._cli.output import say_result, tell

Filter = Annotated[list[str] | None, Parameter(group=Group("Filters", sort_key=1))]
_PROTOCOL = Parameter(group=Group("Protocol", sort_key=2))
_MACHINES = Parameter(group=Group("Machines", sort_key=3))


def reproduce(
    table: str,
    /,
    *,
    out: Annotated[str, Parameter(name=["--out", "-o"])],
    data: str | None = None,
    dataset: Filter = None,
    model: Filter = None,
    labels: Filter = None,
    loss: Filter = None,
    decompose: Filter = None,
    trials: Annotated[int | None, _PROTOCOL] = None,
    epochs: Annotated[int | None, _PROTOCOL] = None,
    learning_rates: Annotated[list[float] | None, _PROTOCOL, Parameter("--learning-rate")] = None,
    weight_decays: Annotated[list[float] | None, _PROTOCOL, Parameter("--weight-decay")] = None,
    full_grid: Annotated[bool, _PROTOCOL] = False,
    pick_by: Annotated[str | None, _PROTOCOL] = None,
    jobs: Annotated[int | None, _MACHINES] = None,
    scheduler: Annotated[str | None, _MACHINES] = None,
    device: Annotated[str, _MACHINES] = "auto",
    bfloat16: Annotated[bool, _MACHINES] = False,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Run a table or figure of Gao and Zhang 2021 or Feng et al. 2020, beside the published one.

    A whole table takes hours on a CPU; the filters, --trials and --epochs cut it down. A sweep
    that was stopped goes on where it was when you repeat the command.

    Args:
        table: gao2021-table1 to gao2021-table4, gao2021-figure1 to gao2021-figure4,
            gao2021-biased-risk, feng2020-table6, feng2020-table7, feng2020-main,
            feng2020-figure2, or bounds.
        out: The folder for results.csv, the table, the figures and the finished runs.
        data: A folder with the data sets. By default they are downloaded to a cache.
        dataset: mnist, fashion-mnist, kmnist, 20news, cifar10, yeast, texture, dermatology or
            control. Each filter may repeat.
        model: linear, mlp, resnet32 or densenet22.
        labels: uniform, set1, set2, set3, size=1 to size=8, or size=random.
        loss: A loss of that table, such as l-w or log.
        decompose: before or after; keeps only the one-label losses of Feng et al.'s tables.
        trials: By default, as many as in the paper.
        epochs: By default, as many as in the paper. Fewer are marked as short.
        learning_rates: A learning rate to try, in place of the default grid. May repeat.
        weight_decays: The same for the weight decay.
        full_grid: Try every learning rate and weight decay from 1e-6 to 1e-1.
        pick_by: The validation labels that pick epochs and settings: truth or ruled-out. By
            default ruled-out for Feng et al.'s tables, and truth for the others.
        jobs: Processes to train in on this machine.
        scheduler: Train on a Dask cluster: its scheduler's address, such as tcp://HOST:8786.
        device: auto, cpu, cuda, cuda:N or mps.
        bfloat16: Round the products with the inputs of linear models and MLPs. That is quicker on a
            processor with bfloat16 instructions, and slower on others.
    """
    arguments = {name: value for name, value in locals().items() if name != "json"}

    from ruleout import papers
    from ruleout.papers._experiments import EXPERIMENTS

    results = papers.reproduce(**arguments, verbose=True)
    fields = {"table": table, "out": out, "picked_by": pick_by or EXPERIMENTS[table].pick_by}
    # By way of pandas' JSON, a missing figure becomes null.
    for name, frame in (("cells", results.table), ("wins", results.wins)):
        fields[name] = loads(frame.to_json(orient="records"))
    say_result(json, fields, repr(results).rstrip())
    if not json:
        tell(f"Wrote results.csv, table.md and the rest to {out}.")
