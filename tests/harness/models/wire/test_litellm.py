import os
import subprocess
import sys

from support.model_server import ModelServer, chat, in_turn

ONE_CALL = """
import asyncio, sys

def stay_on_loopback(event, args):
    if event == "socket.getaddrinfo" and args[0] not in ("127.0.0.1", b"127.0.0.1"):
        print("looked up", args[0])
        raise OSError("tests stay on loopback")

sys.addaudithook(stay_on_loopback)
from tiltyard.harness import Message, ModelRequest, ModelSpec
from tiltyard.harness.models.litellm import LiteLLMModel

async def main():
    model = LiteLLMModel(ModelSpec(model="litellm/openai/gpt-4o", base_url=sys.argv[1]))
    assert model.price() and "litellm" not in sys.modules
    print((await model.generate(ModelRequest([Message(role="user", content="Hi")]))).message.content)
    await model.aclose()

asyncio.run(main())
"""


def test_the_price_list_is_never_fetched():
    with ModelServer(in_turn(chat("Hello"))) as server:
        env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM_")}
        env |= {"LITELLM_MODEL_COST_MAP_URL": server.url, "LITELLM_ANTHROPIC_BETA_HEADERS_URL": server.url}
        done = subprocess.run([sys.executable, "-c", ONE_CALL, server.url], env=env, capture_output=True, text=True)
    assert (done.stdout, server.fetched) == ("Hello\n", []), done.stderr
