"""Every kind of event is in base/event_kind.c, or `notify` could not name it."""

import re

from harness.paths import ROOT

ARGUMENT = r'(?:[^,()"]|"[^"]*"|\([^()]*\))+'
TELLS = re.compile(rf"(?<!void )\b(?:(?:outbox_tell|driver_record|engine_warn)\({ARGUMENT}"
                   rf"|queue_add_event\({ARGUMENT},{ARGUMENT}),\s*({ARGUMENT}),")
# For each file that passes a kind in a variable: what finds the kinds that it may hold.
INDIRECT = {
    "engine/outbox.c": None,  # engine_warn()
    "engine/incidents/incident.c": None,  # the topics
    "engine/nodes/changes.c": r'\[CHANGE_\w+\] = \{"([a-z-]+)"',
    "engine/nodes/observe.c": r'report_nodes\(engine, \w+, "([a-z-]+)"',
    "queue/job_events.c": r'"(job-[a-z]+)"',
    "queue/slurm/pending.c": None,
    "queue/queue.h": r'HOLD_EVENT "([a-z-]+)"',
}


def kinds_in(name, text):
    kinds = set()
    for argument in TELLS.findall(text):
        literals = re.findall(r'"([^"]*)"', argument)
        assert literals or name in INDIRECT, f"{name}: spell out {argument}, or add to INDIRECT"
        kinds.update(literals)
    if INDIRECT.get(name):
        kinds.update(re.findall(INDIRECT[name], text))
    if name.startswith("engine/incidents/"):
        topics = "".join(re.findall(r"(?:struct topic[ )]| kinds\[)[^;{]*\{\"[^;]*", text))
        kinds.update(re.findall(r'"([a-z-]+)"', topics))
    return kinds


def test_the_table_has_exactly_the_kinds_that_are_told():
    table = (ROOT / "src/base/event_kind.c").read_text()
    told = {"storage-failing"}  # never stored
    for path in (ROOT / "src").rglob("*.[ch]"):
        told |= kinds_in(str(path.relative_to(ROOT / "src")), path.read_text())
    assert told == set(re.findall(r'\{"([a-z-]+)"', table))


def test_the_manual_has_each_kind_that_is_sent_by_default():
    table = (ROOT / "src/base/event_kind.c").read_text()
    manual = (ROOT / "docs/notifications.md").read_text()
    default = re.findall(r'\{"([a-z-]+)", \.needs_person', table)
    assert default and [kind for kind in default if f"| `{kind}` |" not in manual] == []
