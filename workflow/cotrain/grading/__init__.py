"""Find the final answer in a response and compare it with the gold one: see docs/grading.md."""

from cotrain.grading.extraction import final_answer, gold_answer
from cotrain.grading.grader import check_gold, grade

__all__ = ["check_gold", "final_answer", "gold_answer", "grade"]
