import json
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ruleout._data.options import ColumnOptions, LabelOptions
from ruleout._data.training_set import training_set
from ruleout._io.read import read_table


@pytest.fixture(scope="session")
def understand(tmp_path_factory):
    """Read columns (as CSV), records (as JSON Lines) or a file, as `fit` would."""
    folder = tmp_path_factory.mktemp("inputs")

    def understand(data, **options):
        path = folder / "data"
        if isinstance(data, dict):
            frame = pd.DataFrame(data, dtype=object)
            frame.assign(size=np.arange(len(frame)) % 7 / 4).to_csv(path, index=False)
        elif isinstance(data, list):
            path.write_text("\n".join(map(json.dumps, data)))
        else:
            path = data
        options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
        columns = ColumnOptions(
            **{k: options.pop(k) for k in vars(ColumnOptions()) if k in options}
        )
        labels = LabelOptions(**options)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = training_set(read_table(path, labels.names), labels, columns)
        return SimpleNamespace(
            **vars(found),
            classes=found.y.classes.tolist(),
            ruled_out=[set(found.y.classes[row].tolist()) for row in np.asarray(found.y[:30])],
            said="\n".join(str(warning.message) for warning in caught),
        )

    return understand
