"""`Model`: everything that a fitted classifier keeps, and that its file holds."""

import copy
import os
from dataclasses import dataclass, replace
from typing import Any

from ruleout._arrays import Array
from ruleout._features import embedded, images, tabular, words  # noqa: F401 - For their records.
from ruleout._features.familiarity import Familiarity
from ruleout._features.schema import Schema
from ruleout._io.formats import ColumnFormat
from ruleout._io.model_file import damaged, read_model, stored
from ruleout._labels.label_model import LabelModel
from ruleout._learners.predictors import Member, Network, unwrap
from ruleout._metrics.accuracy import Estimate
from ruleout._metrics.coverage import Calibration
from ruleout.errors import InputError


def _migrate_model(fields: dict[str, Any], version: int) -> None:
    if version < 2 and (notes := fields.pop("notes")):
        # Version 1 kept how the command had read its file beside the schema.
        formats = {name: ColumnFormat(**format) for name, format in notes["forms"].items()}
        columns = {key: notes[key] for key in ("id", "group", "array")}
        fields["schema"] = replace(fields["schema"], formats=formats, **columns)
    if version < 3:
        absent = dict.fromkeys(["moments", "likenesses", "calibration", "familiarity"])
        fields.update(absent | {"seen": 0} | fields)
        fields["label_model"] = replace(
            fields.pop("labellers", None) or LabelModel(),
            selection=fields.pop("selection"),
            transition_matrix=fields.pop("matrix"),
        )


def _migrate_label_model(fields: dict[str, Any], version: int) -> None:
    if version < 3:
        rates = fields.pop("rates")
        fields.update(n_statements=rates[0], error_rates=rates[1:], annotators=fields.pop("names"))
        fields.update(has_errors=fields.pop("needed"), suggestion_weight=fields.pop("lift"))


stored("calibration")(Calibration)
stored("estimate")(Estimate)
stored("labellers", _migrate_label_model)(LabelModel)


@stored("model", _migrate_model)
@dataclass(frozen=True)
class Model:
    """docs/model-format.md describes the fields."""

    parameters: dict[str, Any]
    schema: Schema
    classes: list[Any]
    members: list[Member]
    label_model: LabelModel
    summary: list[str]
    history: dict[str, dict[str, list[float]]]
    estimate: Estimate | None
    hashes: Array
    likenesses: Array | None
    seen: int
    moments: list[list[Array]] | None
    calibration: Calibration | None
    familiarity: Familiarity | None

    def attach(self, module: Any) -> Any:
        """Predict with a copy of the user's module, and return it as it was given."""
        network = unwrap(self.members[0].predictor)
        if not isinstance(network, Network) or network.architecture != "own":
            raise InputError("This model isn't a module of your own. Load it without one.")
        network.attach(copy.deepcopy(module))
        return module


def read(path: str | os.PathLike[str]) -> Model:
    """The model in a file."""
    model = read_model(path)
    if not (isinstance(model, Model) and model.members and _are_classes(model.classes)):
        raise damaged(path, "its contents aren't a model's")
    if model.estimate is not None:
        model = replace(model, estimate=replace(model.estimate, notes=tuple(model.estimate.notes)))
    return model


def _are_classes(names: list[Any]) -> bool:
    plain = all(isinstance(name, str | int) for name in names)
    return plain and len(set(names)) == len(names) >= 2
