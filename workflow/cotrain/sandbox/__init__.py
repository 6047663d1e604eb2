"""Run model-written Python in isolation: against unit tests, or for what it prints."""

from cotrain.sandbox.probe import check
from cotrain.sandbox.script import run_script
from cotrain.sandbox.verdict import Outcome, run_tests

__all__ = ["Outcome", "check", "run_script", "run_tests"]
