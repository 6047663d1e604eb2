"""Grade one snapshot's responses, and compute its metrics."""

from dataclasses import asdict

from cotrain.evaluation.examine import Response
from cotrain.evaluation.metrics import Graded, measure
from cotrain.pipeline.specs import ScoreSpec
from cotrain.stages.context import Context
from cotrain.store.parquet import read_rows, write_rows


def run(spec: ScoreSpec, context: Context) -> None:
    task = spec.task.build()
    problems = {problem.id: problem for problem in context.problems(spec.problems)}
    graded = []
    for row in read_rows(context.plan.path(spec.generations / "responses.parquet")):
        response = Response(**row)
        problem = problems[response.problem_id]
        grade = task.grade(problem, response.text, response.truncated)
        graded.append(Graded(problem, response, grade))
    metrics = measure(graded)

    responses = [
        {
            **asdict(item.response),
            "question": item.problem.question,
            "answer": item.problem.answer,
            "final_answer": item.grade.answer,
            "status": item.grade.status,
            "correct": item.right,
            "verdict": item.verdict,
        }
        for item in graded
    ]
    totals = [
        {"role": m.role, "metric": m.metric, "value": float(m.value), "n": m.n} for m in metrics
    ]
    per_problem = [
        {
            "role": m.role,
            "metric": m.metric,
            "trials": m.trials,
            "problem_id": problem_id,
            "score": float(score),
        }
        for m in metrics
        for problem_id, score in (m.per_problem or {}).items()
    ]
    write_rows(context.output("responses.parquet"), responses)
    write_rows(context.output("metrics.parquet"), totals)
    write_rows(context.output("per_problem.parquet"), per_problem)
