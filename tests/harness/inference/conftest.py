import pytest

torch = pytest.importorskip("torch")

from support.tiny_model import save_tiny_model  # noqa: E402
from tiltyard.harness.contracts import ModelSpec  # noqa: E402
from tiltyard.harness.inference import HuggingFaceModel  # noqa: E402


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    """A tiny model spends longer waking a second thread than computing."""
    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(usual)


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
async def local():
    """Makes models, and closes them after the test."""
    made = []

    def make(folder, **params):
        made.append(HuggingFaceModel(ModelSpec(model=f"hf/{folder}", params={"max_tokens": 16, **params})))
        return made[-1]

    yield make
    for model in made:
        await model.aclose()
