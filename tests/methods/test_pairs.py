"""Every method on every task: it plays a step and is evaluated, or planning says why not.

Run this file to write the table in docs/methods.md: PYTHONPATH=tests python tests/methods/...
"""

import re
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest

from cotrain.config.study import Study
from cotrain.core.credit import group_by
from cotrain.core.passages import SEARCH, Passage
from cotrain.core.play import FORCE
from cotrain.core.problem import HIDDEN_TEXT, PROVED, Problem
from cotrain.core.segments import Move, Segment, View
from cotrain.core.turns import Completion
from cotrain.environments.calls import ENVIRONMENT
from cotrain.errors import UserError
from cotrain.evaluation.scores import DIAGNOSTICS
from cotrain.methods import METHODS
from cotrain.methods.searching import TOKEN_ENDS
from cotrain.pipeline.planner import make_plan
from cotrain.runtime.responses import EvaluationRun
from cotrain.training.playing import Game
from cotrain.training.step import Training
from houses import Houses, variation
from studies import ROOT, keys

PAGE = ROOT / "docs" / "methods.md"
TABLE = re.compile(r"(?<=writes this table -->\n).*", re.DOTALL)
OWN_TASK = """from cotrain.api import Task
class Own(Task):
    def is_right(self, problem, answer):
        return answer == problem.answer
"""
NAME, SOURCE, _ = variation(source_closed=False)
QUESTION = Problem("p", "a: 3 + 4", "0", "a: 3 + 4 = 0", chosen="0", rejected="1")
PROGRAM = Problem("p", "Write f.", solution="f = 0", tests=("assert f == 0",))
DISPUTE = Problem("p", "Who?", "A", choices=("x", "y"), columns={HIDDEN_TEXT: "It is x."})
THEOREM = Problem("p", ": 1 = 1", PROVED, "rfl")
FILE = {"source": "rows.csv"}
# Each task's settings, a problem, and a right response.
TASKS = {
    "maths": ({"data": FILE}, QUESTION, "0"),
    "arithmetic": (
        {"data": {"source": "arithmetic", "arithmetic": {"steps": 1, "problems": 50}}},
        QUESTION,
        "0",
    ),
    "reading": ({"data": FILE | {"task": "reading"}}, QUESTION, "0"),
    "your own": ({"data": FILE | {"task": "own.py:Own"}}, QUESTION, "0"),
    "open": ({"data": FILE | {"task": "open"}}, replace(QUESTION, answer=None), "0"),
    "code": ({"data": FILE | {"task": "code"}}, PROGRAM, "f = 0"),
    "search": ({"data": FILE, "retrieval": {"corpus": "rows.csv"}}, QUESTION, "0"),
    "facts": ({"data": {"source": "facts"}}, QUESTION, "0"),
    "debate": ({"data": FILE | {"task": "debate"}}, DISPUTE, "A"),
    "proofs": ({"data": FILE | {"task": "proofs"}}, THEOREM, "rfl"),
    "environment": ({"data": {"source": "house"}}, Problem("p", NAME), f"go {SOURCE}"),
}


def planned(method, task, folder):
    (folder / "rows.csv").write_text("question,answer\n")
    (folder / "own.py").write_text(OWN_TASK)
    options = {
        "tango": {"warmup_steps": 0},
        "debate": {"confidence": "stated"},
        "consultancy": {"confidence": "stated"},
        "expert-iteration": {"checked": task != "environment"},  # where the script never succeeds
    }.get(method, {})
    study = {
        "study": "pair",
        "policy": {"model": "owner/name"},
        "train": {"samples": 4, "problems_per_step": 1, "max_steps": 3},
        "evaluation": {"max_steps": 3},
        "arms": {"arm": {"method": method, "options": options}},
    }
    if task == "open" and "judge" in METHODS[method].label_sources:  # as it has no gold
        study["train"]["labels"] = "judge"
    with chdir(folder):
        return make_plan(Study.model_validate(study | TASKS[task][0]))


def spelled(request, text, stored=False):
    said = range(1, len(text) + 1)  # one token a character
    ids = [*request.history, 0]
    return Completion(text, "stop", ids, said, [-1.0] * len(text), [1.0] * len(text), said, stored)


class Script:
    """Every role has a turn that holds all tags. Half of its responses are wrong."""

    def __init__(self, right):
        self._right, self._said = right, 0

    def sample(self, requests):
        return [spelled(request, self._text(request)) for request in requests]

    def _text(self, request):
        self._said += 1
        given = self._right if self._said % 4 < 2 or not request.temperature else "1"
        tags = {"think": "so", "question": "Why?", "score": "9", "verify": "correct"}
        tags |= dict.fromkeys(("final_answer", "action", "subtask", "extract", "answer"), given)
        tags |= dict.fromkeys(["tactic"] * ("<tactic>" in request.prompt.text), given)
        if request.prompt.text.startswith("Decide") and self._said % 2:  # open-ended text's judge
            tags["verify"] = "wrong"
        if "<search>" in request.prompt.text and not request.history:
            tags = {"think": "so", "search": "what", "purpose": "why"}
        if "<response" in request.prompt.text:  # a judge that always takes "0"
            is_first = re.search(r"<response(_a)?>\n(.*<answer>)?(f = )?0", request.prompt.text)
            tags = {"score": 5 if is_first else 1, "verdict": "A" if is_first else "B"}
        if "<confidence>" in request.prompt.text:
            tags = {"verdict": "A", "confidence": 51 + self._said}
        if "<speech>" in request.prompt.text:
            tags = {"speech": self._said}
        return "".join(f"<{tag}>{text}</{tag}>" for tag, text in tags.items())


TOOLS = {
    SEARCH: lambda queries: [[Passage("0", "Zero", "It is 0.")] for _ in queries],
    "python": lambda scripts: [[""] for _ in scripts],
    TOKEN_ENDS: lambda batch: [[len(text)] for _, text in batch],
    FORCE: lambda batch: [spelled(request, text, True) for request, text in batch],
}
LEARNER = SimpleNamespace(
    version=0, states=None, log_ratios=lambda said: [[0.1] * len(c.token_ids) for c in said]
)


class Critic:
    def compute_values(self, turns, read):
        for turn in turns:
            turn.values = 1.0, 0.5


def play_a_step(spec, problem, script):
    method, voices, roles = spec.build(), spec.voices(), dict(spec.roles)
    roles |= {name: roles[voice.previous] for name, voice in voices.items() if voice.previous}
    method.segments = [Segment(level, "g", (Move(View("o"), "x"),)) for level in ("low", "flat")]
    method.training_problems = [problem]
    pool = SimpleNamespace(lead=lambda work: work(dict.fromkeys(spec.policies, script)))
    game = Game(method, roles, spec.train, TOOLS | {ENVIRONMENT: Houses()})
    critics = {role: Critic() for role, voice in voices.items() if voice.critic}
    training = Training(game, dict.fromkeys(spec.policies, LEARNER), pool, critics=critics)
    return training.play(spec.schedule.step(1), [] if spec.is_offline() else [problem])


def evaluate(spec, problem, script):
    method, problems = spec.build(), {problem.id: problem}
    samplers, tools = dict.fromkeys(spec.roles, script), TOOLS | {ENVIRONMENT: Houses()}
    evaluation = EvaluationRun(method, spec.roles, samplers, 1, 0, tools)
    responses = evaluation.respond([problem], 2)
    if "evaluator" in spec.roles:
        evaluation.judge([problem], responses)
    stored = pa.Table.from_pylist([r.row() for r in responses], method.task.schema).to_pylist()
    found = method.task.metrics(method.task.graded(stored, problems), problems)
    found, judged = list(found), 2 if "evaluator" in spec.roles else None
    compared = (m for m in found if m.per_problem and m.metric not in DIAGNOSTICS)
    for metric in (metric for metric in compared if metric.role != "evaluator"):
        assert metric.metric in method.task.compared_metrics(metric.role, 2, judged)
    return {m.metric: m.value for m in found if m.role == method.task.lead_role}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", METHODS)
def test_a_pair_runs_or_is_refused_with_the_reason(method, task, tmp_path, request):
    rows = [[cell.strip(" `") for cell in line.split("|")] for line in _table().splitlines()]
    column = next(place for place, names in enumerate(rows[0]) if task in names.split(", "))
    (listed,) = [row[column] for row in rows if method in row[1].split("`, `")]
    if listed != "yes":
        with pytest.raises(UserError, match=rf"arms\.arm.*{method} .*needs .*{listed}"):
            planned(method, task, tmp_path)
        return
    if task == "proofs":
        request.getfixturevalue("lean")
    plan, (_, problem, right) = planned(method, task, tmp_path), TASKS[task]
    for key in keys(plan, "train_round"):
        spec = plan.jobs[key].spec()  # a stage makes the pairs of a preference model
        own = replace(problem, chosen="0", rejected="1") if spec.method != method else problem
        played = play_a_step(spec, own, Script(right))
        assert played.advantages or played.gradient
    assert bool(keys(plan, "train_round")) == (method not in ("sft", "genprm"))
    spec = plan.jobs[keys(plan, "generate_turns")[-1]].spec()
    if not spec.responds:
        judging = EvaluationRun(spec.build(), spec.roles, {"judge": Script(right)}, 1, 0)
        assert [row.index for row in judging.compare([problem])] == [0, 1]
        return
    metrics = evaluate(spec, problem, Script(right))
    if task == "open":
        assert metrics["no_answer_rate"] == 0
        return
    # The script's greedy response is right, or in an environment a valid first action.
    assert metrics["invalid_actions"] == 0 if "score" in metrics else metrics["accuracy"] == 1


def _table():
    return TABLE.search(PAGE.read_text())[0].strip()


def write_table():
    def cell(method, task):
        with tempfile.TemporaryDirectory() as folder:
            try:
                planned(method, task, Path(folder))
            except UserError as error:
                lacks = r"retrieval|environment|theorems|\w+ (solutions|answers|pairs|texts)"
                return re.search(rf"needs .*?({lacks})", str(error))[1]
        return "yes"

    grid = {method: {task: cell(method, task) for task in TASKS} for method in METHODS}
    tasks = group_by(TASKS, lambda task: tuple(cells[task] for cells in grid.values()))
    rows = [["Methods", *map(", ".join, tasks)]]
    for alike in group_by(METHODS, lambda method: tuple(grid[method].values())):
        rows.append([f"`{'`, `'.join(alike)}`", *(grid[alike[0]][own[0]] for own in tasks)])
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    text = "".join([lines[0], "|---" * len(rows[0]) + "|\n", *lines[1:]])
    PAGE.write_text(TABLE.sub(lambda _: f"\n{text}", PAGE.read_text(), count=1))


if __name__ == "__main__":
    write_table()
