"""Run the sweeps behind docs/paper-results.md. Stop it at any time: it goes on where it was.

    python benchmarks/papers_run.py --data DIR --out SWEEPS

Several copies may run at once, one a core with OMP_NUM_THREADS=1; each takes the next free sweep.
`papers_page.py` then turns the finished runs into the page.
"""

import argparse
import time
from pathlib import Path

from filelock import FileLock, Timeout

from ruleout import papers

DIGITS = ["fashion-mnist", "kmnist", "mnist"]
SET_LOSSES = ["exp", "log", "mae", "mse", "gce", "phuber", "cce"]
ONE_LABEL = ["ga", "nn", "free", "pc", "forward"]
ONE_POINT = {"learning_rates": 1e-4, "weight_decays": 1e-5}


def table(name, **options):
    return {"table": name, **options}


def main_table(**options):
    return table("feng2020-main", labels="size=random", **options)


def table6(**options):
    return table("feng2020-table6", trials=1, **ONE_POINT, **options)


SWEEPS = [
    *(table("gao2021-table1", dataset=name, model="linear") for name in DIGITS),
    *(table("gao2021-table4", dataset=name, model="linear", trials=3) for name in DIGITS),
    table6(loss=SET_LOSSES),
    table6(decompose="after"),
    *(
        main_table(dataset=name, model="linear", loss=SET_LOSSES, trials=1)
        for name in [*DIGITS, "20news"]
    ),
    main_table(dataset=["yeast", "texture", "dermatology", "control"], loss=SET_LOSSES),
    *(table6(decompose="before", labels=f"size={size}") for size in range(8, 0, -1)),
    *(table("gao2021-table1", dataset=name, model="mlp", trials=1) for name in DIGITS),
    *(
        table("gao2021-table4", dataset="fashion-mnist", model="mlp", labels=labels, trials=1)
        for labels in ["set1", "set2", "set3"]
    ),
    *(
        table("feng2020-table7", labels=labels, loss=["exp", "log"], trials=1, **ONE_POINT)
        for labels in ["size=1", "size=4", "size=8"]
    ),
    *(
        main_table(model=model, loss="log", trials=1, epochs=3, learning_rates=1e-3)
        for model in ["resnet32", "densenet22"]
    ),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="a folder with the data sets; by default they download")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for number, options in enumerate(SWEEPS):
        try:
            with FileLock(arguments.out / f"sweep-{number}.lock", timeout=0):
                print(time.strftime("%X"), "start", options, flush=True)
                started = time.process_time()
                papers.reproduce(**options, data=arguments.data, out=arguments.out)
                minutes = (time.process_time() - started) / 60
                print(time.strftime("%X"), f"done in {minutes:.1f} core-min", options, flush=True)
        except Timeout:
            continue


if __name__ == "__main__":
    main()
