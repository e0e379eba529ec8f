import json
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import ruleout
from ruleout._data import description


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
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = ruleout.read(path, **options)
            found.require_labels()
            told = description.fields(found)
        return SimpleNamespace(
            **{name: getattr(found, name) for name in ("X", "y", "groups")},
            rows=found.first_rows,
            kinds=told["features"],
            left_out=told["left_out"],
            set_aside=told["set_aside"],
            classes=found.y.classes.tolist(),
            ruled_out=[set(found.y.classes[row].tolist()) for row in np.asarray(found.y[:30])],
            said="\n".join(str(warning.message) for warning in caught),
        )

    return understand
