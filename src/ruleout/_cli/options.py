"""The options that several commands share."""

from typing import Annotated

from cyclopts import Group, Parameter

from ruleout._data.options import ColumnOptions, LabelOptions

LABELS = Group("Labels", sort_key=1)
COLUMNS = Group("Columns", sort_key=2)
TRAINING = Group("Training", sort_key=3)

Model = Annotated[str, Parameter(help="A model file that `ruleout fit` wrote.")]
Data = Annotated[
    str,
    Parameter(
        help="A table: CSV, TSV, xlsx, xls, ods, ARFF, Parquet, JSON, JSON Lines, npy or npz; or "
        "a folder of Parquet files or of pictures. A quoted pattern, such as `month_*.csv`, joins "
        "several files. `-` is standard input.",
        allow_leading_hyphen=True,
    ),
]
OutTable = Annotated[
    str,
    Parameter(
        name=["--out", "-o"],
        help="The file to write, in the format that its name ends with. `-` is standard output.",
        allow_leading_hyphen=True,
    ),
]
Sheet = Annotated[
    str | None, Parameter(help="The workbook's sheet or JSON file's table, by name or number.")
]
Encoding = Annotated[
    str | None, Parameter(help="The file's encoding, such as cp1251, where the guess is wrong.")
]
MovedEncoder = Annotated[
    str | None, Parameter(help="Where the model's pretrained encoder is now, if it has moved.")
]
Costs = Annotated[
    str | None,
    Parameter(
        help="A file of what mistakes cost: a row for each true class and a column for each "
        "prediction, or two columns, a class and the cost of missing it."
    ),
]
Raw = Annotated[bool, Parameter(help="In CSV, put no `'` before text that looks like a formula.")]
Json = Annotated[bool, Parameter(help="Print one JSON object, and nothing else.")]
Report = Annotated[str | None, Parameter(help="Also write a report, as one HTML file.")]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
FoldedModel = Annotated[str, Parameter(help="auto, linear, kernel, mlp, trees or graph.")]
Encoder = Annotated[
    str,
    Parameter(help="A pretrained model for text or images, by name or folder; or auto, or none."),
]
TimeLimit = Annotated[float | None, Parameter(help="About how many seconds training may take.")]
Memory = Annotated[float, Parameter(help="About how many gigabytes of rows to work on at once.")]
Labels = Annotated[LabelOptions, Parameter(name="*", group=LABELS, show_default=False)]
Columns = Annotated[ColumnOptions, Parameter(name="*", group=COLUMNS, show_default=False)]

MEMORY = 2.0
SELECTIONS = ("auto", "uniform", "learn", "unknown")
NO_LABELS = LabelOptions()
NO_COLUMNS = ColumnOptions()
