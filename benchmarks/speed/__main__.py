"""Measures Tiltyard beside its peers, and prints the table of docs/speed.md. Needs Linux: python benchmarks/speed"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from rows import ROWS, Bench


def main() -> None:
    parser = argparse.ArgumentParser(prog="python benchmarks/speed", description=__doc__)
    parser.add_argument("--row", action="append", choices=ROWS, help="run only this; may be repeated")
    parser.add_argument("--quick", action="store_true", help="small sizes and the 135M model, for rough figures")
    parser.add_argument("--model", help="the Hugging Face model of the rows hf, llama_cpp and int8")
    parser.add_argument("--inspect-venv", type=Path, metavar="DIR", help="Inspect's environment; made if it is absent")
    parser.add_argument("--llama-cpp", type=Path, metavar="DIR", help="its source, with build/bin/llama-server")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        inspect_venv = (args.inspect_venv or Path(folder, "inspect")).absolute()
        bench = Bench(Path(folder), inspect_venv, args.quick, args.model, args.llama_cpp and args.llama_cpp.absolute())
        print("| Row | Measure | Tiltyard | Peer | Outcome | Load |\n|---|---|---|---|---|---|", flush=True)
        for name in args.row or ROWS:
            for line in ROWS[name](bench):
                print(f"| `{name}` | {' | '.join(line)} | {os.getloadavg()[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
