"""Measure the size of report.html, and the time and memory that it takes, for a very large run."""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import process_time

from tiltyard.harness.reports import write_report
from tiltyard.harness.results import Store

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.records import make_episode, make_row, make_run

ARMS, ATTACKS = 10, 20


def build(folder: Path, tasks: int) -> None:
    random = Random(0)
    rows = [
        make_row(verdict, model=f"openai/m{arm}", task=f"t{task}", attack=f"a{attack}", attack_type=f"type{attack}")
        for arm, task, attack in product(range(ARMS), range(tasks), range(ATTACKS))
        for verdict in ["breached" if random.random() < 0.25 else "resisted"]
    ]
    with Store.write(make_run(folder, rows[:ATTACKS], planned=len(rows))) as store:
        store.begin(store.info, [row.id for row in rows])
        for row in rows:
            store.save(*make_episode(row), "checks")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=500, help=f"each has {ARMS * ATTACKS} episodes")
    tasks = parser.parse_args().tasks
    with TemporaryDirectory() as folder:
        # In another process, so that its memory is not counted.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(build, Path(folder), tasks).result()
        began = process_time()
        with Store.read(folder) as store:
            size = write_report(store).stat().st_size
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{tasks * ARMS * ATTACKS:,} episodes: {size / 1e6:.1f} MB of HTML")
    print(f"{process_time() - began:.1f} s of CPU, {memory / 1e6:.0f} MB of memory")


if __name__ == "__main__":
    main()
