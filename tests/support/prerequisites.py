"""Skip a test that lacks a tool, saying how to get it. In CI that is a failure."""

import os

import pytest


def missing(what, how):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed: {how}")


# For scenarios that take minutes.
slow = pytest.mark.skipif(not os.environ.get("SLOW_TESTS"), reason="a slow scenario: set SLOW_TESTS=1 to run it")
