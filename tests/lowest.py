"""Run the tests with each dependency at the lowest version that pyproject.toml allows.

    .venv/bin/python tests/lowest.py [--keep torch] [--folder DIR] [pytest's arguments]

Those versions go into a folder that Python then looks in first. The environment stays as it is.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).resolve().parents[1]
PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary", ":all:"]


def lowest(project, keep):
    """Each dependency at its highest lower bound, and the tools that the tests import."""
    extras = dict(project["optional-dependencies"])
    tools = [Requirement(line).name for line in extras.pop("dev")]
    needs = [
        Requirement(line) for lines in (project["dependencies"], *extras.values()) for line in lines
    ]
    pins = {name: name for name in tools if name != project["name"]}
    for bound, need in sorted(((_bound(need), need) for need in needs), key=lambda pair: pair[0]):
        name = need.name + (f"[{','.join(need.extras)}]" if need.extras else "")
        pins[need.name] = name if need.name in keep else f"{name}=={bound}"
    return sorted(pins.values())


def _bound(need):
    (bound,) = (one.version for one in need.specifier if one.operator == ">=")
    return Version(bound)


def install(pins, folder):
    """Put in the folder whatever those pins need and the environment lacks."""
    report = subprocess.check_output([*PIP, "--dry-run", "--report", "-", *pins])
    changed = [one["metadata"] for one in json.loads(report)["install"]]
    exact = [f"{one['name']}=={one['version']}" for one in changed]
    print("Installing", *exact, flush=True)
    subprocess.check_call([*PIP, "--no-deps", "--no-compile", "--target", folder, *exact])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--keep", action="append", default=[], help="a package to leave as it is")
    parser.add_argument("--folder", type=Path, help="where to keep the packages between runs")
    options, for_pytest = parser.parse_known_args()
    pins = lowest(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"], options.keep)
    with tempfile.TemporaryDirectory() as temporary:
        name = hashlib.sha256(" ".join(pins).encode()).hexdigest()[:12]
        if not (folder := Path(options.folder or temporary).resolve() / name).is_dir():
            install(pins, folder)
        path = {"PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(folder)])}
        # A newer version in the environment may announce a plugin that the lowest one lacks.
        plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "xdist.plugin"}
        command = [sys.executable, "-m", "pytest", *for_pytest]
        return subprocess.call(command, cwd=ROOT, env=os.environ | path | plugins)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError:
        sys.exit("pip can't install those versions together. Raise the bounds that it names.")
