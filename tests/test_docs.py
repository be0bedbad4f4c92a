"""The manual's links, commands and examples hold."""

import json
import re
import subprocess

import pytest
import yaml

from harness.paths import BUILD, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BASE = {"cluster": "lab", "state_dir": "state", "slurm": {"conf": "slurm.conf"},
        "boot": {"listen": "127.0.0.1:6830"}}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", prose, re.M)}


def test_every_link_leads_somewhere_and_the_readme_to_every_page():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}"
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])


def test_every_command_and_option_that_is_named_exists(queue):
    helps = {}
    for page in PAGES:
        for command, rest in re.findall(r"(?:^|`|\$ )freshet ([a-z][a-z-]+)([^`\n#'|]*)",
                                        page.read_text(), re.M):
            if command not in helps:
                helps[command] = queue.freshet(command, "--help").stdout
            for option in re.findall(r"(?<![\w-])--[a-z][a-z-]*", rest.partition(" -- ")[0]):
                assert option in helps[command], f"{page.name}: freshet {command} {option}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_configuration_loads(queue, page):
    for block in blocks(page, "yaml"):
        example = yaml.safe_load(block)
        if example.keys() & {"scrape_configs", "extra"}:
            continue  # Prometheus's own file, and one key of a pool
        path = queue.folder / "example.yaml"
        path.write_text(block + yaml.safe_dump({key: BASE[key] for key in BASE.keys() - example}))
        verdict = queue.freshet("check", "--json", "--config", path, check=False)
        # The files, programs and slurm.conf that an example names are not on this machine, nor
        # are its types.
        assert [each["message"] for each in json.loads(verdict.stdout)["problems"]
                if each["severity"] == "error" and each["file"] == str(path)
                and not re.search("No such file|types --update", each["message"])] == []


def play(queue, script):
    env = {**queue.env, "PATH": f"{queue.folder}:{BUILD}:{queue.env['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=queue.folder, env=env, text=True,
                          stdin=subprocess.DEVNULL, capture_output=True, timeout=150)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_readmes_first_job(queue):
    assert play(queue, blocks("README.md", "sh")[1]) == "f1\nhello\n"


def test_the_queues_first_example(queue):
    queue.rehearse()
    (queue.folder / "python").write_text('#!/bin/sh\necho "ran $*"\n')
    (queue.folder / "python").chmod(0o755)
    assert "ran train.py" in play(queue, blocks("docs/queue.md", "sh")[0])
    assert queue.freshet("logs", "f2_9").stdout == "ran test.py --fold 9\n"


@pytest.mark.newer_slurm
@pytest.mark.long
def test_getting_started(cluster):
    folder, slurm = cluster.folder, cluster.slurm
    describe, *steps = blocks("docs/getting-started.md", "sh")
    cluster.env["FRESHET_CONFIG"] = str(cluster.config_path)
    slurm.write_conf("")
    play(cluster, describe.replace("/etc/freshet", str(folder)).replace("10.0.0.5", "127.0.0.1"))
    # Only where things are: the state, the cloud, and the GPU's device.
    config = yaml.safe_load(cluster.config_path.read_text())
    next(iter(config["clouds"].values())).update(endpoint=cluster.ec2.url,
                                                 metadata_endpoint=cluster.ec2.url)
    cluster.config_path.write_text(yaml.safe_dump({**config, "state_dir": str(cluster.state_dir)}))
    output = play(cluster, "".join(steps))
    assert "\ngpu-1\n" in output and output.endswith("No problems found.\n")
    gres = folder / "freshet-gres.conf"
    assert "NodeName=gpu-[1-8] Name=gpu Type=a10g File=/dev/nvidia0\n" in gres.read_text()
    (folder / "nvidia0").symlink_to("/dev/null")
    gres.write_text(gres.read_text().replace("/dev", str(folder)))
    cluster.machines.script.write_text((folder / "user-data.sh").read_text())

    check, _, _, job = (line[2:] for line in blocks("docs/getting-started.md", "console")[0]
                        .splitlines())
    play(cluster, check.removeprefix("sudo -u slurm "))
    cluster.start_daemon()
    slurm.start()
    (folder / "nvidia-smi").write_text('#!/bin/sh\necho "GPU $CUDA_VISIBLE_DEVICES"\n')
    (folder / "nvidia-smi").chmod(0o755)
    assert play(cluster, job) == "GPU 0\n"
    assert [each["node"] for each in cluster.instances()] == ["gpu-1"]


def test_the_cost_reports(queue):
    queue.jobs()
    assert play(queue, blocks("docs/costs.md", "sh")[0]).count("estimates") == 2


def test_the_sandboxs_examples(queue):
    one_command = blocks("docs/sandbox.md", "sh")[0].splitlines()[1]
    assert sorted(play(queue, one_command).split()) == ["cpu-1", "cpu-2"]
    (queue.folder / "capacity.sh").write_text(blocks("docs/sandbox.md", "sh")[1])
    play(queue, "freshet sandbox -- sh -e capacity.sh")
    [queued] = re.findall(r"`(freshet sandbox -- freshet submit .*?)`",
                          (ROOT / "docs/queue-on-slurm.md").read_text())
    assert play(queue, queued) == "f1\n"
