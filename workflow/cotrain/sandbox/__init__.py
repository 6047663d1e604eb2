"""Run model-written Python in isolation: against unit tests, or for what it prints.

Known limits: a program that keeps an argument and changes it in a later call is not seen to. One
that stops its own timer gains up to 1.5 seconds, and one that the kernel kills because the machine
is out of memory counts as a timeout. Only time limits the number of empty files in /tmp.
"""

from cotrain.sandbox.probe import check
from cotrain.sandbox.script import run_script
from cotrain.sandbox.verdict import Outcome, run_tests

__all__ = ["Outcome", "check", "run_script", "run_tests"]
