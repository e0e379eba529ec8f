"""Pick one of a file's named tables: a workbook's sheet, or a split of a JSON file."""

from collections.abc import Callable, Sequence

from ruleout._io.cells import column_key
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError


def choose_sheet(
    file: str, names: Sequence[str], sheet: str | None, score: Callable[[str], int | None]
) -> str:
    """The one that `sheet` names or numbers, or else the first with the highest score.

    A sheet that is hidden or empty scores None.
    """
    if sheet is not None:
        by_key = {str(at): name for at, name in enumerate(names, 1)}
        by_key |= {column_key(name): name for name in names}
        if column_key(sheet) not in by_key:
            raise InputError(
                f"{file} has no sheet {shown(sheet)}.{did_you_mean(sheet, names)} Its sheets are "
                f"{listed(names)}."
            )
        return by_key[column_key(sheet)]
    if len(names) == 1:
        return names[0]
    scores = {name: found for name in names if (found := score(name)) is not None}
    chosen = max(scores, key=scores.__getitem__, default=names[0])
    if len(scores) > 1:
        warn(
            f"{file} has the sheets {listed(scores)}; {shown(chosen)} is read. "
            "--sheet picks another."
        )
    return chosen


def no_sheets(file: str) -> InputError:
    """The error for `--sheet` on a file that is one table."""
    return InputError(f"{file} holds one table, and no sheets. Leave out --sheet.")
