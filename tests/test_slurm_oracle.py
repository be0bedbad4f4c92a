"""Each script in slurm_scenes/ must print the same with `freshet slurm-path` as with real Slurm.

Where Slurm's releases differ, a scene asks $RELEASE.
"""

import difflib
from pathlib import Path

import pytest

from harness.one_node_slurm import one_node_slurm
from harness.queue import TRUE_AT_ROOT
from harness.slurm import release
from harness.slurm_path import finish_shell, start_shell, use_slurm_path
from harness.socket_client import ask

SCENES = sorted((Path(__file__).parent / "slurm_scenes").glob("*.sh"))

pytestmark = [pytest.mark.xdist_group("oracle"), pytest.mark.long, pytest.mark.newer_slurm]


@pytest.fixture(scope="module")
def slurm():
    with one_node_slurm() as started:
        yield started


def give_out_same_ids(slurm, queue):
    slurm.run("scancel", "--partition=local")
    last = slurm.submit("--hold")
    slurm.run("scancel", last)
    queue.jobs()
    for _ in range(last):
        assert "result" in ask(queue.state_dir, TRUE_AT_ROOT)
    assert queue.wait() == 0


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.stem)
def test_a_scene_prints_what_it_does_with_slurm(scene, slurm, queue):
    queue.rehearse(cores=4, gpus=2)
    use_slurm_path(queue)
    give_out_same_ids(slurm, queue)
    shells = []
    for side, env in ("real", slurm.env), ("ours", queue.env):
        (queue.folder / side / "work").mkdir(parents=True)
        shells.append(start_shell(scene.read_text(), queue.folder / side / "work",
                                  {**env, "RELEASE": str(release())}))
    try:
        (real, real_errors), (ours, our_errors) = map(finish_shell, shells)
    finally:
        queue.freshet("cancel", "--state", "pending,running", check=False)
    assert shells[0].returncode == 0 and real.count("\n") > 10, real + real_errors
    real = real.replace("gres/gpu", "gres:gpu")  # as 22.05 spells it
    difference = difflib.unified_diff(real.splitlines(), ours.splitlines(), "Slurm", "Freshet")
    if ours != real:
        pytest.fail("\n".join([*difference, our_errors]), pytrace=False)
