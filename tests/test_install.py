"""What `make install` leaves under DESTDIR, used from there."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.paths import BUILD, ROOT

PREFIX = "/opt/freshet"
HOOKS = ["freshet-resume", "freshet-suspend", "freshet-resume-fail", "freshet-prolog"]
COMPLETE = """
    . /usr/share/bash-completion/bash_completion
    . "$0/share/bash-completion/completions/$1"
    compopt() { :; }  # It works only under readline.
    line="$*"
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE=${line// = /=}
    COMP_POINT=${#COMP_LINE}
    _freshet "$1" "${@: -1}" "${@: -2:1}"
    printf '%s\\n' "${COMPREPLY[@]}"
"""


def output(*argv, **options):
    return subprocess.check_output(argv, text=True, **options)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    destdir = tmp_path_factory.mktemp("dest") / "with space"
    output("make", "--assume-old=all", "install", f"FRESHET_BUILD={BUILD}",
           f"DESTDIR={destdir}", f"PREFIX={PREFIX}", cwd=ROOT, umask=0o077)
    return Path(f"{destdir}{PREFIX}")


def commands(installed):
    listing = output(installed / "bin/freshet", "--help").split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def help_of(installed, program, *words):
    return output(installed / "bin" / program, *words, "--help", env={"LC_ALL": "C.UTF-8"})


def complete(installed, *words, cwd=None):
    env = {**os.environ, "PATH": f"{installed}/bin:{os.environ['PATH']}"}
    return set(output("bash", "-c", COMPLETE, installed, *words, env=env, cwd=cwd).split())


def test_everything_is_under_the_prefix_and_readable_by_all(installed):
    assert os.listdir(installed.parents[1]) == ["opt"]
    assert set(os.listdir(installed / "bin")) == {"freshet", "freshetd", "freshet-run", *HOOKS}
    assert {os.readlink(installed / "bin" / hook) for hook in HOOKS} == {"freshet"}
    for path in installed.rglob("*"):
        runs = path.is_dir() or path.parent.name == "bin" or path.suffix in (".sh", ".py")
        assert path.stat().st_mode & 0o7777 == (0o755 if runs else 0o644), path


def test_what_the_manual_links_to_is_installed_with_it(installed):
    pages = list((installed / "share/doc/freshet/docs").glob("*.md"))
    assert len(pages) == len(list((ROOT / "docs").glob("*.md")))
    for page in pages:
        for target in re.findall(r"\]\(((?:\.\./|images/)[^)#\s]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_slurm_conf_names_the_installed_hooks_even_through_a_link(installed, tmp_path):
    (tmp_path / "freshet").symlink_to(installed / "bin/freshet")
    lines = output(tmp_path / "freshet", "slurm-conf", "--config",
                   installed / "share/doc/freshet/examples/reference.yaml")
    assert all(f"{installed}/bin/{hook}" in lines for hook in HOOKS)


def test_the_units_name_the_prefix_and_not_destdir(installed):
    for name in "freshetd.service", "freshet-queue.service":
        unit = (installed / "lib/systemd/system" / name).read_text()
        assert f"\nExecStart={PREFIX}/bin/freshetd " in unit


def test_every_word_of_help_is_in_a_man_page(installed):
    def words_of(text):
        return set(re.findall(r"[-\w]+", text))

    def man(name):
        done = subprocess.run(["man", "--warnings", "-M", installed / "share/man", name], text=True,
                              env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8",
                                   "MANWIDTH": "2000"}, capture_output=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    headings = {"Usage", "Commands", "Help", "Application", "Options"}
    for words in ["freshet"], ["freshetd"], *(["freshet", name] for name in commands(installed)):
        assert words_of(help_of(installed, *words)) - words_of(man("-".join(words))) <= headings
    for program in HOOKS:
        assert program in man(program)
    assert "Watches one job" in man("freshet")


def test_completion_offers_every_command_and_option(installed):
    assert complete(installed, "freshet", "") == set(commands(installed))
    for words in ["freshetd"], *(["freshet", name] for name in commands(installed)):
        options = re.findall(r"^  (?:-\w, )?(--[-\w]+)", help_of(installed, *words), re.MULTILINE)
        assert complete(installed, *words, "--") == set(options)


@pytest.mark.parametrize("words, offered", [
    (["sl"], {"slurm-conf", "slurm-path"}),
    (["--v"], {"--version"}),
    (["--json", "--config", "f.yaml", "events", "--f"], {"--follow"}),
    (["--config", "la"], {"lab.yaml"}),
    (["check", "--config", "=", "la"], {"lab.yaml"}),
    (["events", "--last", ""], set()),
    (["sandbox", "--", "freshet-pro"], {"freshet-prolog"}),
])
def test_completion_follows_what_was_typed(installed, tmp_path, words, offered):
    (tmp_path / "lab.yaml").touch()
    assert complete(installed, "freshet", *words, cwd=tmp_path) == offered
