"""YAML 1.2, in which nothing loses its spelling and aliases cannot grow without bound."""

from itertools import chain
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from cotrain.errors import UserError
from cotrain.text import limits
from cotrain.text.written_numbers import WrittenInteger, WrittenNumber

TAG = "tag:yaml.org,2002:"


class _Constructor(SafeConstructor):
    """Only validation knows whether `007` is a count or a name, so it gets both."""

    def number(self, node: ScalarNode) -> Any:
        value = SafeConstructor.yaml_constructors[node.tag](self, node)
        kind = WrittenInteger if isinstance(value, int) else WrittenNumber
        return value if str(value) == node.value else kind(node.value, value)


_Constructor.add_constructor(f"{TAG}int", _Constructor.number)
_Constructor.add_constructor(f"{TAG}float", _Constructor.number)
_Constructor.add_constructor(f"{TAG}timestamp", _Constructor.construct_yaml_str)


def parse_yaml(text: str, origin: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        root = yaml.compose(text)
        return yaml.constructor.construct_document(root) if root and _size(root) else None
    except MarkedYAMLError as error:
        # The library's own message quotes the file, which may hold a key.
        line, cause = error.problem_mark.line + 1, error.problem.split(" with value")[0]
        if error.context_mark and "duplicate" not in cause:
            cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
        if {"\t", "\xa0"} & set("".join(text.splitlines()[max(line - 2, 0) : line])):
            cause += "; type plain spaces in place of tabs and no-break spaces"
        raise UserError(f"{origin}, line {line}: {cause}") from None
    except RecursionError:
        raise UserError(f"{origin}: {limits.TOO_DEEP}") from None
    except (YAMLError, ValueError) as error:
        raise UserError(f"{origin}: {' '.join(str(error).split())}") from None


def _size(node: Node, depth: int = 1) -> int:
    """Count the keys and values before they are built, since merging aliases copies them."""
    if isinstance(node, ScalarNode):
        return 1
    if depth > limits.NESTING:
        raise RecursionError
    size = 1
    for child in chain(*node.value) if isinstance(node, MappingNode) else node.value:
        if (size := size + _size(child, depth + 1)) > limits.STUDY_VALUES:
            limit = f"{limits.STUDY_VALUES:,} keys and values"
            raise ValueError(f"with its aliases expanded, it has more than the limit of {limit}")
    return size
