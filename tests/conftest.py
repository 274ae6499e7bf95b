import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("running")

# The same examples on every machine, and no deadline for a kernel that is still compiling.
settings.register_profile("proxflow", derandomize=True, deadline=None, database=None)
settings.load_profile("proxflow")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    if not os.environ.get("PROXFLOW_DATA"):
        pytest.skip("PROXFLOW_DATA is not set")
    return Path(os.environ["PROXFLOW_DATA"]).resolve()


@pytest.fixture(autouse=True)
def _library_logging():
    """A test that runs a command in this process must not leave its logging set up."""
    logger = logging.getLogger("proxflow")
    before = list(logger.handlers), logger.level, logger.propagate
    yield
    logger.handlers, level, logger.propagate = before
    logger.setLevel(level)
