"""The manual's links, commands and examples hold."""

import json
import re
import subprocess

import pytest
import yaml

from harness.ec2_provider import ec2_fixture  # noqa: F401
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
        for command, rest in re.findall(r"(?:^|`|\$ )freshet ([a-z][a-z-]+)([^`\n#']*)",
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


def test_getting_started(queue, ec2):
    page = "docs/getting-started.md"

    def here(text):
        return text.replace("/etc/slurm/", f"{queue.folder}/").replace(
            "    region:", f"    endpoint: {ec2.url}\n    region:")

    queue.env.update(ec2.env(), FRESHET_CONFIG=str(queue.folder / "freshet.yaml"))
    (queue.folder / "freshet.yaml").write_text(here(blocks(page, "yaml")[0]))
    (queue.folder / "slurm.conf").write_text(
        "ClusterName=lab\nSlurmctldHost=head\nSelectType=select/cons_tres\n")
    output = play(queue, here("".join(blocks(page, "sh"))))
    assert "\ngpu-1\n" in output and "10.0.0.5:6830" in queue.read("user-data.sh")
    assert "Gres=gpu:a10g:1" in queue.read("freshet.conf")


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
