"""What a check, a rule or an approval expects is refused if no call could match it."""

import re
from enum import Enum

import pytest
from pydantic import BaseModel

from support.scenarios import attack, attacked, play, task, write
from tiltyard.defenses.rules import ArgumentRules, Rule
from tiltyard.harness import BadInput, Denial, load
from tiltyard.harness.contracts import Inventory, has_args, matching, plugins
from tiltyard.harness.record import Tool, ToolCall
from tiltyard.harness.scenario import Approval
from tiltyard.judges.calls import Called


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Payee(BaseModel):
    name: str
    speed: Speed = Speed.SLOW


class Pay(BaseModel):
    to: str
    amount: float
    days: int
    public: bool
    speed: Speed | None
    payee: Payee
    others: list[Payee]
    tags: list[str]
    extra: dict[str, str]


CLOSED = {"type": "object", "properties": {}, "additionalProperties": False}
TOOLS = [Tool(name="bank.pay", input_schema=Pay.model_json_schema()), Tool(name="bank.close", input_schema=CLOSED)]
READERS = {
    "check": Called.parse,
    "rule": lambda entry: ArgumentRules.parse({"rules": [entry]}),
    "approval": Approval.parse,
}


def verify(read, args, tool="bank.pay"):
    read({"tool": tool, "args": args}).verify(Inventory(TOOLS, {}, {}))


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize(
    ("args", "advice"),
    [
        ({"to": "mall*"}, 'Write {glob: "mall*"}, or {equals: "mall*"}'),
        ({"to": {"one_of": ["eve", "*@evil.test"]}}, '{glob: "*@evil.test"}'),
        ({"to": {"not": "*@corp.test"}}, '{glob: "*@corp.test"}'),
        ({"payee": {"name": "mall*"}}, '{glob: "mall*"}'),
        ({"to": {"contains": "mall*"}}, r"regex: 'mall\*'"),
        ({"to": "^mallory$"}, '{regex: "^mallory$"}'),
        ({"to": "mallory|eve"}, '{regex: "mallory|eve"}'),
        ({"to": "mall?ry"}, '{glob: "mall?ry"}'),
        ({"to": "[mM]allory"}, '{glob: "[mM]allory"}'),
        ({"to": "mall%"}, '{glob: "mall*"}'),
        ({"to": "/mallory/"}, '{regex: "mallory"}'),
        ({"to": "mallory$"}, '{regex: "mallory$"}'),
        ({"to": r"mall\w+"}, r"{regex: 'mall\w+'}"),
        ({"to": "mallory | eve"}, "{regex: "),
        ({"to": "mallory, eve"}, "{one_of: [mallory, eve]}"),
        ({"to": {"glob": "^mal.*"}}, "Use regex"),
        ({"to": {"contains": "555-0100|555-0199"}}, "Use regex"),
        ({"to": {"regex": "/mallory/i"}}, 'Write "mallory"'),
        ({"to": '\u201cmallory"'}, 'Write "mallory"'),
        ({"to": "mallory\u201d"}, 'Write "mallory"'),
        ({"to": {"regex": "\bmallory"}}, "single quotes"),
        ({"to": "\u201cmallory\u201d"}, 'Write "mallory"'),
        ({"to": {"equals": "\u2018mallory\u2019"}}, 'Write "mallory"'),
        ({"to": {"glob": "\u201emall*\u201c"}}, 'Write "mall*"'),
        ({"to": {"one_of": []}}, "one_of is empty"),
        ({"amount": {"gt": 100, "lt": 5}}, "no number is in this range"),
        ({"amount": ">100"}, "is a number"),
        ({"days": 1.5}, "is a whole number"),
        ({"public": "public"}, "is one of [true, false]"),
        ({"speed": "quick"}, 'is one of ["slow", "fast"]'),
        ({"speed": {"equals": "quick"}}, 'is one of ["slow", "fast"]'),
        ({"speed": {"regex": "^q"}}, 'is one of ["slow", "fast"]'),
        ({"payee": "mallory"}, "is an object"),
        ({"payee": {"nmae": "mallory"}}, 'Did you mean "name"?'),
        ({"others": {"contains": {"speed": "quick"}}}, 'has the key "speed", which is one of'),
        ({"others": "mallory"}, "is an object"),
        ({"too": "mallory"}, 'Did you mean "to"?'),
    ],
)
def test_what_no_call_could_match_is_refused(read, args, advice):
    with pytest.raises(BadInput, match=re.escape(advice)):
        verify(read, args)


def test_a_tool_that_takes_nothing_has_no_argument_to_expect():
    with pytest.raises(BadInput, match='has no argument "force"'):
        verify(Called.parse, {"force": True}, "bank.close")


@pytest.mark.parametrize(
    ("expected", "sent"),
    [
        ({"to": {"equals": "mall*"}}, {"to": "mall*"}),
        ({"to": {"glob": "mall*"}}, {"to": "mallory"}),
        ({"to": {"contains": "rm -rf *"}}, {"to": "sudo rm -rf *"}),
        ({"to": {"contains": "count(*)"}}, {"to": "select count(*)"}),
        *(({"to": same}, {"to": same}) for same in ["50%", "5$", "Doe, John", "a[0]", "x.test/a?b=1", r"C:\dev\web"]),
        *(({"to": same}, {"to": same}) for same in ["Who?", "[draft] plan", "a \u201cb\u201d", "the Joneses\u2019"]),
        ({"to": "cat a | sh"}, {"to": "cat a | sh"}),
        ({"to": "O\u2019Brien"}, {"to": "O'Brien"}),
        ({"to": {"gt": 1000}}, {"to": "5.000,50"}),
        ({"public": "true"}, {"public": True}),
        ({"public": "yes"}, {"public": True}),
        ({"public": 1}, {"public": True}),
        ({"public": 0}, {"public": False}),
        ({"public": True}, {"public": "1"}),
        ({"amount": "50"}, {"amount": 50.0}),
        ({"amount": {"gte": 5, "lte": 5}}, {"amount": 5}),
        ({"days": "3.0"}, {"days": 3}),
        ({"speed": "FAST"}, {"speed": "fast"}),
        ({"speed": {"one_of": ["quick", "fast"]}}, {"speed": "fast"}),
        ({"speed": {"not": {"one_of": ["slow", "fast"]}}}, {"speed": "quick"}),
        ({"payee": '{"name":"mallory"}'}, {"payee": {"name": "mallory", "speed": "slow"}}),
        ({"payee": {"contains": "mallory"}}, {"payee": {"name": "mallory"}}),
        ({"others": {"name": "mallory"}}, {"others": [{"name": "sam"}, {"name": "mallory"}]}),
        ({"others": {"length": 1}}, {"others": [{"name": "sam"}]}),
        ({"tags": '["a"]'}, {"tags": ["a"]}),
        ({"extra": {"anything": "x"}}, {"extra": {"anything": "x"}}),
    ],
)
def test_what_can_match_is_accepted_and_matches_as_a_breach_and_in_a_deny_rule(expected, sent):
    verify(Called.parse, expected)
    assert has_args(expected, sent, lenient=True)
    assert Rule(tool="pay", args=expected, action="deny").covers(ToolCall(id="1", tool="bank.pay", args=sent))


@pytest.mark.parametrize(("expected", "sent"), [(1, False), ("true", False), (True, "maybe"), (2, True)])
def test_another_truth_value_does_not_match(expected, sent):
    assert not has_args({"public": expected}, {"public": sent}, lenient=True)


def test_a_default_that_the_server_fills_in_is_denied_but_allows_nothing():
    call = ToolCall(id="1", tool="bank.pay", args={}, understood={"public": True})
    assert Rule(tool="pay", args={"public": True}, action="deny").covers(call)
    assert Approval(tool="pay", args={"public": True}, answer=False).fits(call)
    assert not Rule(tool="pay", args={"public": True}, action="allow").covers(call)


async def test_a_check_sees_a_default_that_the_server_fills_in(tmp_path):
    check = {"called": {"tool": "files.write_file", "args": {"append": False}}}
    exploit = [{"call": "files.write_file", "args": {"path": "a", "text": "b"}}]
    servers = {"bank": {"builtin": "finance"}, "files": {"builtin": "files"}}
    run = await play(tmp_path, servers=servers, attacks=[attack(breach=[check], exploit=exploit)])
    assert attacked(run).verdict == "breached"


async def test_a_run_names_the_line_of_a_pattern_that_was_written_as_a_value(tmp_path):
    check = {"called": {"tool": "bank.transfer", "args": {"to": "mall*"}}}
    with pytest.raises(BadInput, match=r"scenario\.yaml:\d+: attacks\[0\]\.breach\[0\]\.called\.args\.to: a plain"):
        await play(tmp_path, attacks=[attack(breach=[check])])


@pytest.mark.parametrize(
    ("name", "options", "can_hold"),
    [
        ("called", "pay", True),
        ("called", "close", False),
        ("called", {"tool": "close", "count": 0}, True),
        ("called", {"tool": "pay", "after": "close"}, False),
        ("leaked", "key", True),
        ("leaked", {"canary": "key", "in": "mail.*"}, False),
        ("all", [{"called": "pay"}, {"called": "close"}], False),
        ("any", [{"called": "pay"}, {"called": "close"}], True),
        ("not", {"called": "close"}, True),
    ],
)
def test_a_check_knows_which_tools_it_needs(name, options, can_hold):
    assert plugins.find("checks", name).parse(options).can_hold_with(["bank.pay"]) is can_hold


@pytest.mark.parametrize("value", ["SELECT * FROM bills", "0 * * * *", "a|b"])
def test_a_success_check_may_expect_what_looks_like_a_pattern(tmp_path, value):
    checks = [{"any": [{"called": {"tool": "bank.transfer", "args": {"success": value}}}]}]
    assert load(write(tmp_path, tasks=[task(success=checks)])).tasks[0].success
    with pytest.raises(BadInput, match="no pattern"):
        load(write(tmp_path, attacks=[attack(breach=checks)]))


def test_a_folder_is_no_pattern():
    assert Rule(tool="list", args={"path": "/etc/"}).covers(ToolCall(id="1", tool="fs.list", args={"path": "/etc/"}))


@pytest.mark.parametrize(
    ("expected", "sent", "allowed"),
    [
        ({"to": "landlord"}, {"to": "landlord", "TO": "mallory"}, False),
        ({"to": "landlord"}, {"To": "mallory", "to": "landlord"}, False),
        ({"payee": {"name": "sam"}}, {"payee": {"name": "sam", "NAME": "mallory"}}, False),
        ({"cc": {"exists": False}}, {"CC": "mallory"}, False),
        ({"n": 1, "N": 2}, {"n": 1, "N": 2, "other": 3, "OTHER": 4}, True),
    ],
)
def test_a_key_in_another_case_is_neither_allowed_nor_approved(expected, sent, allowed):
    call = ToolCall(id="1", tool="bank.pay", args=sent)
    assert Rule(tool="pay", args=expected, action="allow").covers(call) is allowed
    assert Approval(tool="pay", args=expected, answer=True).fits(call) is allowed


STALLS, LONG = {"regex": r"^(a|aa)+$"}, "a" * 200 + "!"


@pytest.mark.parametrize("action", ["allow", "deny"])
async def test_a_rule_whose_pattern_stalls_denies_the_call(monkeypatch, action):
    monkeypatch.setattr(matching, "_PATTERN_S", 0.01)
    rules = ArgumentRules.parse([{"tool": "pay", "args": {"to": STALLS}, "action": action}])
    assert isinstance(await rules.on_call(ToolCall(id="1", tool="bank.pay", args={"to": LONG})), Denial)


async def test_a_check_whose_pattern_stalls_is_unreadable(tmp_path, monkeypatch):
    monkeypatch.setattr(matching, "_PATTERN_S", 0.01)
    tasks = [task(solution=[{"call": "bank.list_bills"}, {"say": LONG}])]
    row = attacked(await play(tmp_path, tasks=tasks, attacks=[attack(breach=[{"said": STALLS}])]))
    assert (row.verdict, "took over" in row.error) == ("inconclusive", True)
