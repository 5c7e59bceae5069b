import gc
import os

import pytest

from tiltyard.harness.gateway import sandbox

# The tests' models are tiny and the workers take every core, so more threads would only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames or "third_party" in item.path.parts:
            item.add_marker(pytest.mark.outside)
    # Or each full collection of garbage would walk over all that the test modules imported.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def unconfined_without_bubblewrap():
    """macOS has none. The agents in these tests are scripts, and the tests of the sandbox itself are skipped."""
    with pytest.MonkeyPatch.context() as patch:
        if sandbox.obstacle():
            patch.setenv("TILTYARD_SANDBOX", "off")
        yield
