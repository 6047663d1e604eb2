"""The methods that an arm can name."""

from cotrain.methods.arr import Arr
from cotrain.methods.base import Method
from cotrain.methods.grpo import Grpo
from cotrain.methods.mars import Mars
from cotrain.methods.multi2 import AgentMethod, Flat, Multi2
from cotrain.methods.search_r1 import SearchR1
from cotrain.methods.searching import DialogueMethod
from cotrain.methods.selfplay import OneToN, OneToOne
from cotrain.methods.sft import Sft
from cotrain.methods.tango import Tango
from cotrain.tasks import TaskSpec

METHODS: dict[str, type[Method]] = {
    "sft": Sft,
    "grpo": Grpo,
    "selfplay-1to1": OneToOne,
    "selfplay-1toN": OneToN,
    "tango": Tango,
    "search-r1": SearchR1,
    "arr": Arr,
    "mars": Mars,
    "multi2": Multi2,
    "flat": Flat,
}


def methods_for(task: TaskSpec) -> dict[str, type[Method]]:
    fitting = {
        name: kind
        for name, kind in METHODS.items()
        if issubclass(kind, DialogueMethod) == task.searches
        and issubclass(kind, AgentMethod) == task.acts
    }
    return fitting | ({"sft": AgentMethod} if task.acts else {})
