"""Questions with one final answer."""

from cotrain import grading
from cotrain.core.problem import Problem
from cotrain.tasks.formats import EVALUATOR, GENERATOR, format_critique, format_solution


class MathTask:
    def prompts(self) -> dict[str, str]:
        return {
            GENERATOR: (
                "Solve the problem. Put your reasoning inside <think> </think>, then the final "
                "answer alone inside <answer> </answer>.\n\nProblem: {question}\n\n"
            ),
            EVALUATOR: (
                "Check this solution for errors. Put your analysis inside <evaluate> </evaluate>, "
                "then one word, correct or wrong, inside <verify> </verify>.\n\n"
                "Problem: {question}\n\nSolution: {response}\n\n"
            ),
        }

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> grading.Grade:
        assert problem.answer is not None
        # The last number of a response that was cut off is not its answer.
        return grading.grade(response, problem.answer, prose=not truncated)

    def demonstration(self, problem: Problem) -> str | None:
        if problem.solution is None or problem.answer is None:
            return None
        return format_solution(problem.solution, problem.answer)

    def critique(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        """Work the problem, then compare answers, so that the verdict follows from the text."""
        if problem.solution is None:
            return None
        grade = self.grade(problem, response, truncated)
        comparison = f"Expected {problem.answer}, got {grade.answer or 'no answer'}."
        return format_critique(f"{problem.solution}\n{comparison}", grade.correct)
