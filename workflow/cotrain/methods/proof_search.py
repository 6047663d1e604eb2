"""AlphaProof's tree search. A goal needs one tactic to succeed, and a tactic all of its goals.

A tactic scores 0.99^(-V - 1) + c * prior * sqrt(N) / (n + 1), where c = 0.001 + log((N + 3201) /
3200), and N and n count the goal's visits and its own. Failed tactics are dropped, and equal states
merge. A split goal has the value of its hardest part, on which the search goes on.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from textwrap import indent
from typing import NamedTuple

from cotrain.tasks.proofs.goals import Goal

DISCOUNT = 0.99
EXPLORATION, EXPLORATION_BASE = 0.001, 3200
PRIOR_TEMPERATURE = 200


class Move(NamedTuple):
    state: str
    tactic: str
    steps: int  # that its proof takes along the longest branch, which is minus the return


@dataclass(eq=False)
class Edge:
    tactic: str
    log_prior: float
    children: list["Node"]
    visits: int = 0
    total: float = 0

    @property
    def is_proved(self) -> bool:
        return all(child.proof for child in self.children)


@dataclass(eq=False)
class Node:
    goal: Goal
    edges: dict[tuple[str, ...], Edge] = field(default_factory=dict)  # by the states that follow
    tried: set[str] = field(default_factory=set)
    samplings: int = 0
    visits: int = 0
    total: float = 0
    proof: Edge | None = None

    @property
    def value(self) -> float:
        """Return its mean value. A goal that has not been looked at counts as the hardest."""
        return self.total / self.visits if self.visits else -math.inf

    def moves(self) -> Iterator[Move]:
        """Yield the moves of its proof, its own first."""
        assert self.proof
        below = [list(child.moves()) for child in self.proof.children]
        steps = 1 + max((moves[0].steps for moves in below), default=0)
        yield Move(self.goal.state, self.proof.tactic, steps)
        yield from (move for moves in below for move in moves)

    def script(self) -> str:
        assert self.proof
        parts = [child.script() for child in self.proof.children]
        parts = [f"·{indent(part, '  ')[1:]}" for part in parts] if parts[1:] else parts
        return "\n".join([self.proof.tactic, *parts])


def score(value: float, prior: float, visits: int, parent_visits: int) -> float:
    """Return a tactic's PUCT score, given its mean value."""
    weight = EXPLORATION + math.log((parent_visits + EXPLORATION_BASE + 1) / EXPLORATION_BASE)
    return float(
        DISCOUNT ** (-value - 1) + weight * prior * math.sqrt(parent_visits) / (visits + 1)
    )


def priors(log_probabilities: Sequence[float]) -> list[float]:
    top = max(log_probabilities)
    masses = [math.exp((log - top) / PRIOR_TEMPERATURE) for log in log_probabilities]
    return [mass / math.fsum(masses) for mass in masses]


def needs_more_tactics(samplings: int, visits: int) -> bool:
    return bool(samplings <= 0.01 * visits**0.6)


@dataclass(frozen=True)
class Search:
    suggest: Callable[[Goal], Awaitable[Sequence[tuple[str, float]]]]  # with log-probabilities
    apply: Callable[[Goal, str], Awaitable[list[Goal] | None]]
    evaluate: Callable[[Goal], Awaitable[float]]
    untried_penalty: float  # taken off a goal's value, for a tactic that has not been followed
    stuck_value: float  # of a goal for which no tactic has worked

    async def prove(self, goal: Goal, simulations: int) -> Node:
        root = Node(goal)
        for _ in range(simulations):
            if not root.proof:
                await self._simulate(root, ())
        return root

    async def _simulate(self, node: Node, above: tuple[str, ...]) -> float:
        """Go down to a goal that needs tactics, and return the value that this finds."""
        above = (*above, node.goal.state)
        if not node.edges or needs_more_tactics(node.samplings, node.visits):
            await self._expand(node, above)
            value = await self.evaluate(node.goal) if node.edges and not node.proof else None
            value = -1 if node.proof else self.stuck_value if value is None else value
        else:
            edge = self._choose(node)
            hardest = min((c for c in edge.children if not c.proof), key=lambda c: c.value)
            found = await self._simulate(hardest, above)
            others = [
                c.value for c in edge.children if c is not hardest and c.visits and not c.proof
            ]
            value = min([found, *others]) - 1
            edge.visits, edge.total = edge.visits + 1, edge.total + value
            node.proof = edge if edge.is_proved else None
        node.visits, node.total = node.visits + 1, node.total + value
        return value

    def _choose(self, node: Node) -> Edge:
        edges = list(node.edges.values())

        def of(edge: Edge, prior: float) -> float:
            value = edge.total / edge.visits if edge.visits else node.value - self.untried_penalty
            return score(value, prior, edge.visits, node.visits)

        scores = list(map(of, edges, priors([edge.log_prior for edge in edges])))
        return edges[scores.index(max(scores))]

    async def _expand(self, node: Node, above: Sequence[str]) -> None:
        """Add new tactics, without those that fail or go in a circle. Equal results merge."""
        new = {
            tactic: log for tactic, log in await self.suggest(node.goal) if tactic not in node.tried
        }
        node.samplings += 1
        node.tried.update(new)
        results = await asyncio.gather(*(self.apply(node.goal, tactic) for tactic in new))
        for (tactic, log), goals in zip(new.items(), results, strict=True):
            if goals is None or any(goal.state in above for goal in goals):
                continue
            if known := node.edges.get(states := tuple(goal.state for goal in goals)):
                low, high = sorted((known.log_prior, log))
                known.log_prior = high + math.log1p(math.exp(low - high))
            else:
                node.edges[states] = Edge(tactic, log, list(map(Node, goals)))
        node.proof = node.edges.get(())
