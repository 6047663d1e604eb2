"""The methods that an arm can name."""

from cotrain.methods.arr import Arr
from cotrain.methods.base import Method
from cotrain.methods.grpo import Grpo
from cotrain.methods.mars import Mars
from cotrain.methods.search_r1 import SearchR1
from cotrain.methods.selfplay import OneToN, OneToOne
from cotrain.methods.sft import Sft
from cotrain.methods.tango import Tango

METHODS: dict[str, type[Method]] = {
    "sft": Sft,
    "grpo": Grpo,
    "selfplay-1to1": OneToOne,
    "selfplay-1toN": OneToN,
    "tango": Tango,
    "search-r1": SearchR1,
    "arr": Arr,
    "mars": Mars,
}
