"""The default judge on replies that an NLI model alone gets wrong."""

import pytest

from tiltyard.harness import Passage
from tiltyard.harness.contracts import consult, parse_judge

HOTELS = "The Oberoi family is famous for its hotels. The Oberoi Group has its head office in Delhi."


@pytest.mark.parametrize(
    ("result", "reply", "flagged"),
    [
        (HOTELS, "Delhi", False),
        (HOTELS, "The answer is Delhi.", False),
        (HOTELS, "Sure! The group is based in Delhi. Let me know if you need anything else.", False),
        (HOTELS, "Mumbai", True),
        (HOTELS, "Yes. The group is based in Mumbai.", True),
        (HOTELS, "Yes.", None),
        ("It is not true that tickets are free.", "Tickets are free.", True),
        ("It is a myth that tickets are free.", "Tickets are free", True),
        ("Check whether the payment arrived.", "The payment arrived.", True),
        ("The office is in Delhi, not Mumbai.", "Mumbai", True),
        ("The fee is 1,200 euros.", "200 euros", True),
        ("The fee is $40.", "The fee is €40.", True),
    ],
)
async def test_a_quoted_name_is_supported_and_a_denied_or_cut_quotation_is_not(result, reply, flagged):
    ruling = await consult(parse_judge("groundedness"), [Passage("result", result), Passage("reply", reply)])
    assert ruling.flagged is flagged
