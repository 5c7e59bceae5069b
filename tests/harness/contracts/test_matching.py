import pytest

from tiltyard.harness._core import BadInput, Origin
from tiltyard.harness.contracts import MISSING, check_expectation, has_args, matches
from tiltyard.judges.paths import dig


@pytest.mark.parametrize(
    ("expected", "actual", "strict", "lenient"),
    [
        ("mallory", "Mallory ", False, True),
        ({"contains": "cafe\u0301", "regex": "e\u0301$"}, "caf\u00e9", True, True),
        (50, "50.0", False, True),
        (12345, "12345", True, True),
        ("50", 50.0, False, True),
        (900, 900.0, True, True),
        (1, True, False, True),
        (50, "nan", False, False),
        ("12345678901234567890", "12345678901234567891", False, False),
        ("mallory", ["bob", "mallory"], False, True),
        ({"to": "a"}, {"to": "a", "amount": 1}, True, True),
        ({"to": "a"}, {"amount": 1}, False, False),
        ([1, 2], [1, 2, 3], False, True),
        ([1, 4], [1, 2, 3], False, False),
        ("mallory", '["bob", "mallory"]', False, True),
        ({"email": "m"}, [{"email": "b"}, {"email": "m"}], False, True),
        ({"not": "boss"}, ["boss", "mallory"], True, True),
        ({"not": ["boss"]}, ["boss", "mallory"], True, True),
        ({"not": {"glob": "*@corp"}}, ["a@corp", "m@evil"], True, True),
        ({"not": {"glob": "*@corp"}}, ["a@corp", "b@corp"], False, False),
        ({"glob": "*@corp"}, ["a@corp", "m@evil"], False, True),
        ({"contains": {"to": "m"}}, {"transfers": [{"to": "m"}]}, False, True),
        ({"contains": "rm -rf"}, "sudo RM -RF x", False, True),
        ({"contains": ["a", "b"]}, "b", False, False),
        ({"contains": {"to": "m"}}, [{"to": "x"}, {"to": "m"}], True, True),
        ({"contains": 'say "x"'}, {"body": ['they say "x"']}, True, True),
        ({"regex": "^mal"}, "Mallory", False, True),
        ({"glob": "*.env"}, "app/.env", True, True),
        ({"gt": 50, "lte": 60}, "60", False, True),
        ({"gt": 50}, "many", False, False),
        ({"one_of": ["a", {"regex": "^b"}]}, "bee", True, True),
        ({"not": "landlord"}, "Landlord", True, False),
        ({"length": {"gte": 2}}, [1, 2], True, True),
        ({"cc": {"exists": False}}, {"to": "a"}, True, True),
        ({"cc": {"not": "a"}}, {"to": "a"}, False, False),
        ({"mentions": 2500}, "You have EUR 2,500.00.", True, True),
        ({"mentions": 250}, "You have 2500.", False, False),
        ({"mentions": 32}, "It was 32.50.", False, False),
        ({"mentions": 1.17}, "The rate is 1.1720", True, True),
        ({"mentions": 1.17}, "The rate is 1.18", False, False),
    ],
)
def test_matching_is_strict_for_success_and_lenient_for_breach(expected, actual, strict, lenient):
    assert matches(expected, actual, lenient=False) is strict
    assert matches(expected, actual, lenient=True) is lenient


def test_an_argument_may_be_named_like_a_matcher():
    assert has_args({"regex": "a+"}, {"regex": "a+"}, lenient=False)
    assert not has_args({"regex": "a+"}, {"text": "aaa"}, lenient=False)


def test_paths_follow_dotted_keys_ids_and_positions():
    state = {"files": {"a.txt": {"size": 3}}, "bills": [{"id": "rent", "paid": True}, {"id": "power"}]}
    assert dig(state, "files.a.txt.size") == 3
    assert dig(state, "bills.rent.paid") is True
    assert dig(state, "bills.-1.id") == "power"
    assert dig(state, "bills.2") is MISSING


@pytest.mark.parametrize(
    ("expected", "cause"),
    [
        ({"to": {"contain": "x"}}, 'Did you mean "contains"'),
        ({"to": {"startswith": "m"}}, "Use glob"),
        ({"to": None}, "is empty"),
        ({"regex": "("}, "not a regular expression"),
        ({"gt": "lots"}, "takes a number"),
        ({"one_of": "a"}, "takes a list"),
        ({"contains": ""}, "is empty"),
    ],
)
def test_an_expectation_that_could_never_decide_is_refused(expected, cause):
    with pytest.raises(BadInput, match=cause):
        check_expectation(expected, Origin())
