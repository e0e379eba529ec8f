"""Which members of a model can go on learning from further rows."""

from dataclasses import replace

from ruleout._learners.predictors import PRIOR_NAME, Layers, Member, Network


def family(member: Member) -> str:
    """One of linear, mlp, network, kernel and trees."""
    model = getattr(member.predictor, "inner", member.predictor)
    if isinstance(model, Layers):
        return "mlp" if model.weights[1:] else "linear"
    return "network" if isinstance(model, Network) else type(model).__name__.lower()


def streams(member: Member) -> bool:
    """Whether it learns by gradient steps, and so needs only a batch of rows at a time."""
    return family(member) in ("linear", "mlp", "network")


def apart_from_prior(members: list[Member]) -> tuple[list[Member], Member | None]:
    """The members that were trained, and the classes' names, on top of which they were."""
    if len(members) > 1 and members[-1].name == PRIOR_NAME:
        return members[:-1], replace(members[-1], weight=1.0)
    return members, None
