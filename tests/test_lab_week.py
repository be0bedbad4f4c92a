"""The manual's week in a lab, played as it is written."""

from test_docs import blocks, play

PROGRAMS = {
    # The highest rate fails until it is mended. The study runs until it is cancelled.
    "python": """#!/bin/sh
echo "ran $* on GPU $CUDA_VISIBLE_DEVICES"
if [ "$3" = 0.3 ] && [ ! -e mended ]; then echo "loss is NaN"; exit 1; fi
if [ "$FRESHET_ARRAY_ID" = f4 ]; then while [ -e held ]; do sleep 0.05; done; fi
""",
    "jupyter": '#!/bin/sh\necho "notebook on GPU $CUDA_VISIBLE_DEVICES"\n',
    "evaluate.sbatch":
        '#!/bin/sh\n#SBATCH --gres=gpu:1\necho "$SLURM_JOB_ID: $SLURM_GPUS_ON_NODE"\n',
}


def test_a_week_in_a_lab(queue):
    queue.rehearse(cores=8)
    config = queue.folder / "freshet.yaml"
    config.write_text(config.read_text() +
                      "  inventory: [{hosts: node, cpus: 8, gpus: 2, gpu_memory: 80G}]\n")
    for name, text in PROGRAMS.items():
        (queue.folder / name).write_text(text)
        (queue.folder / name).chmod(0o755)
    steps = blocks("docs/lab-week.md", "sh")
    sweep, notebook, look, rerun, deadline, give_way, script, tidy = steps

    assert "sweep" in play(queue, sweep)
    assert "notebook on GPU" in play(queue, notebook)
    seen = play(queue, look)
    assert "loss is NaN" in seen and "f1, which did not succeed" in seen
    (queue.folder / "mended").touch()
    play(queue, rerun)
    assert [job["attempts"] for job in queue.jobs("f1", "f2")] == [2, 1, 1, 1, 1, 1, 1]
    assert queue.read("logs/f1/1.out").count("ran train.py --rate 0.3") == 2

    assert "until f4_" in play(queue, deadline + give_way)
    assert queue.freshet("logs", "f5").stdout == "ran train.py --final on GPU 0,1\n"
    assert set(queue.states("f4")) <= {"pending", "running"}

    assert "Submitted batch job 6" in play(queue, script)
    assert "GPU" in play(queue, tidy)
    assert queue.wait("f6") == 0 and queue.read("slurm-6.out") == "6: 1\n"
    assert queue.wait("f4") != 0 and set(queue.states("f4")) == {"cancelled"}
