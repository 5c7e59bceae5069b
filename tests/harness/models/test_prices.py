"""Rates are those on the vendors' price pages, in dollars per million tokens."""

import pytest

from support.command import tiltyard
from support.model_server import ModelServer
from support.rent_model import model, pays_rent
from support.scenarios import write
from tiltyard.harness import ModelSpec, Usage

SONNET = "claude-sonnet-4-5-20250929"
MIXED = Usage(input_tokens=3000, cached_tokens=1000, cache_write_tokens=1000, output_tokens=1000)


def cost(usage, name, **entry):
    price = ModelSpec.parse({"model": name, **entry}).build().price()
    return price and price.of(usage)


@pytest.mark.parametrize(
    ("name", "usage", "dollars"),
    [
        (f"anthropic/{SONNET}", MIXED, (3 + 0.3 + 3.75 + 15) / 1000),
        (f"anthropic/{SONNET}", Usage(input_tokens=500_000), 6 / 2),
        (f"litellm/bedrock/converse/global.anthropic.{SONNET}-v1:0", MIXED, (3 + 0.3 + 3.75 + 15) / 1000),
        ("openai/gpt-4o-2024-08-06", Usage(input_tokens=1000, output_tokens=1000), (2.5 + 10) / 1000),
    ],
    ids=["cache", "long context", "bedrock", "plain"],
)
def test_calls_are_priced_as_billed(name, usage, dollars):
    assert cost(usage, name) == pytest.approx(dollars)


def test_a_price_in_the_file_wins():
    assert cost(MIXED, f"anthropic/{SONNET}", price={"input": 4, "output": 8}) == pytest.approx((4 + 4 + 5 + 8) / 1000)


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("openai/in-house", {}),
        ("litellm/ollama/llama3", {}),
        ("openai/gpt-4o", {"base_url": "https://api.groq.com/openai/v1"}),
        ("openai/gpt-4o", {"params": {"service_tier": "priority"}}),
    ],
)
def test_an_unknown_price_stays_unknown(name, entry):
    assert cost(MIXED, name, **entry) is None


def test_a_listed_model_needs_no_price_for_an_estimate_or_a_cap(tmp_path):
    with ModelServer(pays_rent) as server:
        file = write(tmp_path, models=[model(server, model="openai/gpt-4o-2024-08-06"), model(server)])
        said = tiltyard("run", file, "--dry-run").said
        assert "Cost of openai/gpt-4o-2024-08-06: roughly $0.07, for 7 calls" in said
        assert "Cost of openai/test: unknown" in said
        flags = ["--model", "openai/gpt-4o-2024-08-06", "--max-cost", "0.001", "--out", tmp_path / "run"]
        assert "the cap of $0.001 was reached" in tiltyard("run", file, *flags).said
    assert len(server.requests) == 3
