import os
import sys

import pytest

from shipper.errors import ShipperError
from shipper.records import Rejected
from shipper.sources.blocks import Block
from shipper.sources.parallel import convert_in_order


def test_a_child_that_dies_is_an_error_that_says_so():
    with pytest.raises(ShipperError, match="A process that converts records was killed"):
        list(convert_in_order(lambda block: os._exit(1), iter([Block(0, 1, b"x")] * 50), 2))


def test_a_child_does_not_use_the_stderr_that_it_was_forked_with():
    inherited = sys.stderr

    def convert(block):
        return [Rejected("inherited" if sys.stderr is inherited else "its own", "")]

    assert list(convert_in_order(convert, iter([Block(0, 1, b"x")]), 2)) == [[("its own", "")]]


def test_it_works_on_a_python_that_was_built_for_an_old_glibc(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    converted = convert_in_order(lambda block: [Rejected("seen", "x")], iter([Block(0, 1, b"x")]), 2)
    assert list(converted) == [[("seen", "x")]]
