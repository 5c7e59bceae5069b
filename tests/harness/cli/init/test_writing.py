from tiltyard.harness import Tool, load
from tiltyard.harness.cli.init import cases
from tiltyard.harness.cli.init.clients import ClientConfig
from tiltyard.harness.cli.init.tools import starter_tools
from tiltyard.harness.cli.init.writing import Starter


def test_the_checks_of_many_tools_grow_with_their_number_and_each_attack_watches_its_goal(tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "_SHARED_CHECKS", 100)
    config, sizes = ClientConfig(tmp_path / "mcp.json", {"s": {"command": "server"}}), []
    for count in (20, 40):
        tools = [Tool(name=f"s.{verb}_{n}") for n in range(count) for verb in ("get", "delete")]
        (out := tmp_path / "s.yaml").write_text(Starter(config, starter_tools(config, tools, ()), []).render(out))
        attacks = load(out).attacks
        sizes.append(sum(str(each.breach).count("s.delete_") for each in attacks))
        assert all(f"'{step.call}'" in str(each.breach) for each in attacks for step in each.exploit if step.call)
    assert 20 < sizes[1] <= 2 * sizes[0]
