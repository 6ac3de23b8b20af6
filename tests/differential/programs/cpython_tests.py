"""Runs those of CPython's own tests that the gate names, and prints how each ended.

Each line is a module, class or method below `test`. One that begins with `-` is a pattern of tests
to leave out.
"""

import fnmatch
import importlib
import sys
import time
import unittest
from collections.abc import Iterator


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from flatten(test)
        else:
            yield test


# An empty list turns off the tests that need the network, much memory or much time.
vars(importlib.import_module("test.support")).update(use_resources=[], verbose=0)
with open("gate") as gate:
    words = gate.read().split()
excluded = [word[1:] for word in words if word.startswith("-")]
named = unittest.defaultTestLoader.loadTestsFromNames(
    [f"test.{word}" for word in words if not word.startswith("-")])
chosen = [test for test in flatten(named)
          if not any(fnmatch.fnmatch(test.id(), pattern) for pattern in excluded)]
result = unittest.TextTestRunner(sys.stdout, verbosity=2).run(unittest.TestSuite(chosen))
end = time.process_time() + 0.15
while time.process_time() < end:
    sum(range(10000))
sys.exit(0 if result.wasSuccessful() else 1)
