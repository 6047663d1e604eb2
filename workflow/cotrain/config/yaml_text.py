"""YAML 1.2, in which nothing loses its spelling and aliases cannot grow without bound."""

import re
from collections.abc import Iterator
from itertools import chain, count
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from cotrain.core import limits
from cotrain.core.written_numbers import WrittenInteger, WrittenNumber
from cotrain.errors import UserError

MISPLACED_NO_BREAK_SPACE = re.compile("(?m)(^ *-?|:)\xa0")


class _Constructor(SafeConstructor):
    """Only validation knows whether `007` is a count or a name, so it gets both."""

    def integer(self, node: ScalarNode) -> int:
        value = self.construct_yaml_int(node)
        return value if str(value) == node.value else WrittenInteger(node.value, value)

    def number(self, node: ScalarNode) -> float:
        value = self.construct_yaml_float(node)
        return value if str(value) == node.value else WrittenNumber(node.value, value)


for _tag, _construct in {
    "int": _Constructor.integer,
    "float": _Constructor.number,
    "timestamp": _Constructor.construct_yaml_str,  # no setting is a date
}.items():
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _construct)


def parse_yaml(text: str, origin: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _check_extent(root)
        return yaml.constructor.construct_document(root)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise UserError(f"{origin}, line {line}: {_cause(error, text)}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UserError(
            f"{origin}, line {line}: remove the control character U+{error.character:04X}"
        ) from None
    except RecursionError:
        raise UserError(f"{origin}: {limits.TOO_DEEP}") from None
    except (YAMLError, ValueError) as error:
        raise UserError(f"{origin}: {error}") from None


def _cause(error: MarkedYAMLError, text: str) -> str:
    if "'\\t'" in error.problem:
        return "YAML allows no tab here; use spaces"
    if pasted := MISPLACED_NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, pasted.end()) + 1
        if 0 <= error.problem_mark.line + 1 - line <= 1:
            return f"line {line} has a no-break space, as in copied text; type a plain one"
    problem: str = error.problem.split(" with value")[0]
    opened = error.context_mark
    # An unclosed quote or bracket is noticed only further down.
    if opened and opened.line < error.problem_mark.line and "duplicate" not in problem:
        return f"{problem} ({error.context} that starts on line {opened.line + 1})"
    return problem


def _check_extent(root: Node) -> None:
    """Before values are built, because merging aliased sections already copies them."""
    visited = count(1)

    def nested_in(node: Node) -> Iterator[Node]:
        if isinstance(node, ScalarNode):
            return
        for child in chain(*node.value) if isinstance(node, MappingNode) else node.value:
            if next(visited) > limits.STUDY_VALUES:
                raise ValueError(
                    f"with its aliases expanded, it has more than the limit of "
                    f"{limits.STUDY_VALUES:,} keys and values"
                )
            if not isinstance(child, ScalarNode):
                yield child

    limits.check_nesting(root, nested_in)
