import re
import subprocess
import sys
from pathlib import Path

from tiltyard.harness.contracts import plugins

DOCS = Path(__file__).parents[2] / "docs"
HEAVY = ("matplotlib", "numpy", "PIL", "scipy", "sklearn", "torch", "transformers")
BASE_INSTALL = f"""
import asyncio, sys
sys.modules.update(dict.fromkeys({HEAVY}))
from tiltyard.harness import BadInput, load, run
from tiltyard.harness.contracts import plugins

for group in ("attackers", "commands", "defenses", "judges", "methods", "models"):
    for name in plugins.names(group):
        plugins.find(group, name)
for name in plugins.names("methods"):
    try:
        asyncio.run(run(load(name), out=name))
    except BadInput as error:
        print(name, error)
"""


def test_without_the_extras_every_plug_in_loads_and_every_method_names_its_extra(tmp_path):
    done = subprocess.run([sys.executable, "-c", BASE_INSTALL], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == ""
    advice = dict(re.findall(r'^(\S+) .* Run: pip install "\.\[(\S+)\]"$', done.stdout, re.M))
    assert advice == {name: plugins.find("methods", name).extra for name in plugins.names("methods")}


def test_the_index_links_to_a_page_for_every_method():
    index = (DOCS / "methods.md").read_text()
    for name in plugins.names("methods"):
        (row,) = [line for line in index.splitlines() if line.startswith("|") and f"`{name}`" in line]
        (page,) = re.findall(r"\((methods/[\w-]+\.md)", row)
        assert f"tiltyard run {name}" in (DOCS / page).read_text()
        assert f"| `{plugins.find('methods', name).extra}` |" in row
