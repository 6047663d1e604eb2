import math

import pytest

from cotrain.config.training import Request
from cotrain.doctor import gpus, slurm
from cotrain.errors import UserError

SINFO = (
    "c1|short*|up|idle|64|256000|(null)|30:00",
    "g1|short*|up|mixed|32|128000|gpu:1|30:00",
    "g2|gpu|up|allocated|32|512000|gpu:a100:4(S:0,1),gpu:v100:2,shard:8|2-01:30:00",
    "g3|gpu|up|idle~|32|512000|gpu:a100:4|2-01:30:00",
    "h1|big|up|drained|32|512000|gpu:h100:8(S:0-1)|infinite",
)


def test_sinfo_is_read(cluster):
    cluster(*SINFO)
    nodes = slurm.query_nodes()
    assert [node.limits["gpu"] for node in nodes] == [0, 1, 6, 4, 8]
    assert [node.limits["runtime"] for node in nodes] == [30, 30, 2970, 2970, math.inf]


@pytest.mark.parametrize(
    ("request_", "level", "text"),
    [
        ({"gpu": 1, "runtime": 30}, "ok", "fits short, gpu"),
        ({"gpu": 1, "runtime": 31}, "warning", "fits gpu, but not the default"),
        ({"gpu": 4, "nodes": 2}, "warning", "fits gpu, but not the default"),
        ({"gpu": 8}, "warning", "out of service"),
        ({"gpu": 9}, "problem", "no node offers more than gpu 8"),
        ({"mem_mb": 600000}, "problem", "no node offers more than mem_mb 512000"),
        ({"gpu": 4, "nodes": 3}, "problem", "no partition has 3 such nodes"),
        ({"gpu": 1, "threads": 64}, "problem", "all of this together"),
    ],
)
def test_whether_a_request_can_ever_start(cluster, request_, level, text):
    cluster(*SINFO)
    *_, found = slurm.check_requests(slurm.query_nodes(), {"train_round": Request(**request_)})
    assert found.level == level and text in found.text


def test_a_broken_slurm_is_named(command, cluster):
    command("sinfo")
    with pytest.raises(UserError, match="not on PATH: sbatch, squeue"):
        slurm.query_nodes()
    cluster("Unable to contact slurm controller", status=1)
    with pytest.raises(UserError, match="Unable to contact"):
        slurm.query_nodes()


@pytest.mark.parametrize(("nodes", "level"), [(1, "note"), (2, "problem")])
def test_only_several_nodes_need_slurm(nodes, level):
    (found,) = slurm.check_without_slurm({"train_round": Request(nodes=nodes)})
    assert found.level == level


def test_gpus_are_counted(command):
    assert gpus.visible_gpus() == []
    command("nvidia-smi", "NVIDIA-SMI has failed, no driver", status=9)
    assert gpus.visible_gpus() == []
    command("nvidia-smi", "NVIDIA H100, 81559\nNVIDIA H100, 81559\nNVIDIA GB10, [N/A]")
    here = gpus.visible_gpus()
    texts = [found.text for found in gpus.check_gpus(here, wanted=4, on_slurm=True)]
    assert texts == ["2 x NVIDIA H100 with 85.5 GB", "1 x NVIDIA GB10"]
    assert list(gpus.check_gpus(here, wanted=4, on_slurm=False))[-1].level == "problem"
