"""Jobs share processes, and each still has the result that it would have had alone."""

import gc
import graphlib
import shutil
import weakref
from collections import Counter

import pytest

from cotrain.config.load import load_study
from cotrain.core.roles import Prompt
from cotrain.core.turns import Completion, Request
from cotrain.core.weights import Weights
from cotrain.engines.sampling import local, pool
from cotrain.pipeline.batches import JobGraph, batches
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.reconcile import reconcile
from cotrain.pipeline.resources import MODEL_RULES
from cotrain.process_group import ALONE
from cotrain.runtime.resident import GreedyOnce, ResidentModels
from cotrain.runtime.runner import run_job
from studies import ROOT, keys, plan_of, run


def graph_of(plan, due=None):
    """By each process's key, those that it waits for."""
    due = set(plan.jobs if due is None else due)
    plan.batches = batches(plan, due)
    graph = JobGraph(plan, due)
    return {node: graph.waits_for(node) for node in graph.nodes(list(plan.jobs))}


def earlier(plan, graph):
    """By each process's key, all jobs that are finished when it starts."""
    found = {}
    for node in graphlib.TopologicalSorter(graph).static_order():  # which refuses a cycle
        found[node] = set().union(*(found[o] | {j.key for j in plan.batch(o)} for o in graph[node]))
    return found


@pytest.mark.parametrize("together", [1, 3])
@pytest.mark.parametrize(
    "study", ["smoke", "lab/tango", "lab/selfplay", "lab/spin", "lab/hierarchy", "lab/teams"]
)
def test_every_job_runs_once_and_after_its_inputs(tmp_path, study, together):
    changes = {"results_dir": str(tmp_path), "seeds": [0, 1], "rounds": 4}
    changes["set"] = {"compute.evaluation_rounds": together}
    plan = make_plan(load_study([ROOT / "config" / f"{study}.yaml"], changes))
    graph = graph_of(plan)
    assert Counter(job.key for node in graph for job in plan.batch(node)) == Counter(
        list(plan.jobs)
    )
    for node, done in earlier(plan, graph).items():
        for job in plan.batch(node):
            assert done >= set(plan.inputs(job.key)), job.label
            done = done | {job.key}


def test_the_start_is_scored_before_any_round_is_trained(tmp_path):
    plan = plan_of(tmp_path, seeds=[0, 1])
    done = earlier(plan, graph_of(plan))
    for start, first in zip(plan.snapshots, plan.snapshots[1:], strict=False):
        if first.round == 1:
            assert done[first.training.name] >= {ref.name for ref in start.scores.values()}


def test_only_jobs_that_are_due_are_batched(tmp_path):
    plan = plan_of(tmp_path, seeds=[0, 1])
    due = [ref.name for ref in plan.snapshots[2].generations.values()]
    graph = graph_of(plan, due)
    assert list(plan.batches.values()) == [due]
    assert not set(due) & {key for node in keys(plan, "train_round") for key in graph[node]}


def test_the_7b_tango_study_starts_a_process_for_at_most_every_other_gpu_job(tmp_path):
    study = ROOT / "config" / "papers" / "tango-7b.yaml"
    plan = make_plan(load_study([study], {"results_dir": str(tmp_path)}))
    alone = sum(job.rule in MODEL_RULES for job in plan.jobs.values())
    assert sum(plan.jobs[node].rule in MODEL_RULES for node in graph_of(plan)) <= alone / 2


def test_a_plan_with_crossplay_grows_as_its_rounds_do(tmp_path):
    short, long = (plan_of(tmp_path, rounds=rounds) for rounds in (10, 40))
    assert len(keys(long, "judge_turns")) == 40
    assert len(long.model_dump_json()) < 4.2 * len(short.model_dump_json())


def test_a_batch_loads_once_decodes_greedily_once_and_gives_the_same_results(
    results, tmp_path, monkeypatch
):
    shutil.copytree(results, tmp_path / "apart")
    plan, apart = (plan_of(own, seeds=[0, 1, 2]) for own in (results, tmp_path / "apart"))
    run(plan, through="sft")
    batch = next(
        own for own in batches(plan, plan.jobs).values() if "generate" in plan.jobs[own[0]].rule
    )
    assert len(batch) == 2 * 2 * 3  # arms, splits and seeds
    reconcile(apart)
    for key in batch:
        run_job(apart, apart.jobs[key])
    loads, greedy = [], Counter()
    opened, sample = pool.sampling_pool, local.TransformersSampler.sample

    def counted(sampler, requests):
        responses = (r for r in requests if r.max_new_tokens == 20)  # the generator's limit
        greedy.update(r.prompt for r in responses if not r.temperature)
        return sample(sampler, requests)

    monkeypatch.setattr(pool, "sampling_pool", lambda *given: loads.append(1) or opened(*given))
    monkeypatch.setattr(local.TransformersSampler, "sample", counted)
    with ResidentModels(plan, ALONE, [plan.jobs[key] for key in batch]) as models:
        for job in models.jobs:
            run_job(plan, job, None, models)
    assert len(loads) == 1 and set(greedy.values()) == {1}
    for key in batch:
        assert plan.entry(key).record().digest == apart.entry(key).record().digest


@pytest.mark.parametrize("apart", [True, False])
def test_each_request_gets_its_own_completion_whatever_is_remembered(apart):
    class Echo:
        def sample(self, requests):
            return [Completion(f"{r.prompt.text} {r.seed}", "stop") for r in requests]

    sampler = GreedyOnce(Echo(), {}, apart)
    for texts in ("abA", "BcaCc", "ab"):
        requests = [Request("p", Prompt(text), "", 5, float(text.isupper()), 7) for text in texts]
        expected = [f"{text} {7 * text.isupper()}" for text in texts]
        assert [completion.text for completion in sampler.sample(requests)] == expected


def test_an_arm_that_responds_in_its_own_way_holds_up_no_other(tmp_path):
    plan = plan_of(tmp_path, {"arms.team": {"method": "marti-chain"}})
    done = earlier(plan, graph_of(plan))
    start, first = ({s.arm: s for s in plan.snapshots if s.round == n} for n in (0, 1))
    of_team = {ref.name for ref in start["team"].generations.values()}
    assert of_team <= done[first["team"].training.name]
    assert of_team.isdisjoint(done[first["grpo"].training.name])


def test_unloaded_models_leave_memory_and_come_back(results, model_folder):
    weights, held = {"p": Weights(str(model_folder))}, []
    with ResidentModels(plan_of(results)) as models:
        for _ in range(2):
            models.run(lambda *_: held.append(weakref.ref(models._pool)), weights, None)
            models.unload()
            gc.collect()
            assert held[-1]() is None
