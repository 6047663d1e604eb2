"""Usage: uneven_turns.py MODEL COMPUTE RANKS OUTPUT. Learns from batches of awkward sizes."""

import json
import sys
from pathlib import Path

from cotrain.process_group import ALONE
from cotrain.runtime.launcher import is_rank, launch


def assert_sharded_one_by_one(model, compute):
    from unittest.mock import patch

    from cotrain.engines.learning import zero

    whole, move = [], zero._move  # how many tensors are still unsharded as each one is moved

    def counting(*given):
        whole.append(sum(parameter.numel() > 0 for parameter in model.parameters()))
        move(*given)

    with patch.object(zero, "_move", counting):
        zero.place(model, compute)
    assert whole == list(range(len(list(model.parameters())), 0, -1))


def learn(model, compute, world=ALONE):
    import torch

    from cotrain.config.policy import Optimizer
    from cotrain.config.training import Compute, Train
    from cotrain.core.weights import Weights
    from cotrain.engines.learning.learner import Learner
    from cotrain.engines.models import ModelLoader
    from cotrain.errors import NonFiniteError
    from scripted import turn

    compute, start = Compute(micro_batch_tokens=12, **compute), Weights(str(model))
    loader, train = ModelLoader(compute.sharding), Train(loss={"importance_cap": None, "kl": 0.5})
    policy, reference = loader.trainable(start, None, 0), loader.reference(start, None)
    learner = Learner(policy, reference, Optimizer(learning_rate=1e-3), train, compute, world)
    if compute.sharding == "zero3":
        assert_sharded_one_by_one(loader.reference(start, None).model, compute)
    steps = []
    learner.state.whole_weights(world.leads, torch.bfloat16)  # as for vLLM; DDP must outlive it
    for lengths in ([7], [1, 3, 5, 7, 8], [], [2, 8, 4]):
        batch = {turn(range(3, 3 + n), prompt=range(4, 9)): [n - 4.5] * n for n in lengths}
        steps += [learner.measure(batch), learner.learn({"a": batch, "b": {}})["a"]]
    try:
        learner.learn({"a": {turn([5]): [float("nan")]}})  # on one rank, and all must stop
    except NonFiniteError:
        return steps


if __name__ == "__main__":
    model, compute, ranks, output = sys.argv[1:]
    if not is_rank():
        sys.exit(launch(1, int(ranks)))
    from cotrain.engines.ranks import joined

    sys.path.insert(0, str(Path(__file__).parents[1]))
    with joined() as world:
        reports = world.gather(learn(model, json.loads(compute), world))
        if world.leads:
            Path(output).write_text(json.dumps(reports))
