"""The real command and a real cluster, with faults between and under them."""

import pytest

pytest.register_assert_rewrite("tests.faults.site", "tests.faults.storm")
