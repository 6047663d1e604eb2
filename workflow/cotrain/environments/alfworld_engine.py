"""TextWorld's PDDL engine, set up for ALFWorld and spared the work that it would repeat."""

import os
import sys
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

# Copies of the library share a registry, so unloading one crashes the process. They are reused.
_idle: list[Any] = []


class Engine:
    """Each has its own copy of the planner's library, which holds the state of one game."""

    def __init__(self) -> None:
        # Importing alfworld creates this folder, by default in the user's home.
        with patch.dict(os.environ, ALFWORLD_DATA=str(Path(__file__).parent)):
            from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
        from textworld.envs import PddlEnv

        _remember_parses()
        self._pddl = _idle.pop() if _idle else PddlEnv()
        self._named = AlfredDemangler(self._pddl)

    def start(self, game: Mapping[str, Any], to_plan: bool = False) -> str:
        import fast_downward

        translate = partial(_translate, fast_downward.pddl2sas, to_plan)
        # The translator overwrites sys.argv.
        with patch.object(fast_downward, "pddl2sas", translate), patch.object(sys, "argv"):
            self._named.load(game)
            return self._named.reset().feedback

    def step(self, command: str) -> tuple[str, bool]:
        """Take a step, and return the feedback and whether the game is won."""
        state, _, _ = self._named.step(command)
        return state.feedback, bool(state["won"])

    def plan(self) -> list[str]:
        """Return a winning path, after a start `to_plan`."""
        return self._pddl._pddl_state.replan(self._pddl._entity_infos)

    def commands(self) -> list[str]:
        return self._pddl.state["admissible_commands"]

    def holders_of(self, kind: str) -> set[str]:
        """Return the kinds of place that can hold a kind of object, such as `fridge` for `egg`."""
        facts = (fact for fact in self._pddl.state["_facts"] if fact.name == "cancontain")
        pairs = ([name.lower().removesuffix("type") for name in fact.names] for fact in facts)
        return {holder for holder, held in pairs if held == kind}

    def lamp_was_used(self) -> bool:
        return any(fact.name == "istoggled" for fact in self._pddl.state["_facts"])

    def close(self) -> None:
        if self._pddl is not None:
            _idle.append(self._pddl)
            self._pddl = self._named = None


def _translate(
    pddl2sas: Callable[..., Any],
    to_plan: bool,
    domain: str,
    problem: str,
    verbose: bool = False,
    optimize: bool = False,
) -> Any:
    """Translate a game once. A start asks four times, twice for a form that only plans read."""
    return _translation(pddl2sas, domain, problem, optimize and to_plan)


@lru_cache(maxsize=8)
def _translation(pddl2sas: Callable[..., Any], domain: str, problem: str, optimize: bool) -> Any:
    return pddl2sas(domain, problem, optimize=optimize)


@cache
def _remember_parses() -> None:
    """Most of a step would go into parsing the same few templates and queries again."""
    from textworld.envs.pddl import textgen
    from textworld.logic import Rule

    Rule.parse_conjunctive_query = lru_cache(1024)(Rule.parse_conjunctive_query)
    textgen._parse_and_convert = lru_cache(1024)(textgen._parse_and_convert)
