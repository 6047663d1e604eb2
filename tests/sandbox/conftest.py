import os

import pytest

from cotrain.config.sandbox import Sandbox
from cotrain.errors import UserError
from cotrain.sandbox import check


@pytest.fixture
def bubblewrap():
    try:
        check(Sandbox())
    except UserError as error:
        if os.environ.get("COTRAIN_TEST_SANDBOX") == "1":
            raise
        pytest.skip(str(error))
