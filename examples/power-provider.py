#!/usr/bin/env python3
"""A `script` provider for machines that you own: a launch powers them on, terminating off.

    clouds:
      rack: {provider: script, program: power-provider.py, credentials: power-provider.json}

power-provider.json lists the machines, and the commands that switch them. A pool's `type` and
`subnet` choose among them. Each machine runs `freshet boot-script --cloud rack` when it boots.
Machines have no tags, tokens or ids of their own, so a ledger file keeps those. An instance is one
stretch of a machine's being on. docs/script-provider.md has the protocol.
"""

import base64
import fcntl
import json
import os
import re
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional

Json = Dict[str, Any]
COMMAND_TIMEOUT_S = 15
POWER_ON_S = 60  # how long a machine may still read as off after it was switched on
CONSOLE_BYTES = 64 * 1024
MEMORY_S = 24 * 3600  # how long ended instances, and so their tokens, are remembered


class Refusal(Exception):
    def __init__(self, cause: str, code: str, message: str) -> None:
        self.error = {"cause": cause, "code": code, "message": message}


class Rack:
    def __init__(self, path: Path) -> None:
        try:
            settings = json.loads(path.read_text(encoding="utf-8-sig"))
            self.commands = {name: settings[name] for name in ("on", "off", "status")}
            self.console_log: Optional[str] = settings.get("console_log")
            self.machines: Dict[str, Json] = settings["machines"]
            self.ledger_path = path.parent / settings["ledger"]
            # Freshet runs several calls at once. Held until this process ends.
            self.lock = open(f"{self.ledger_path}.lock", "w")
        except (OSError, ValueError, KeyError) as problem:
            raise Refusal("bad-config", "BadSettings", f"{path}: {problem!r}") from problem
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        saved = json.loads(self.ledger_path.read_text()) if self.ledger_path.exists() else {}
        self.ledger: Dict[str, Json] = {
            id: entry for id, entry in saved.items()
            if time.time() < entry.get("ended", time.time()) + MEMORY_S}
        self.failures: List[str] = []

    def save(self) -> None:
        with open(f"{self.ledger_path}.new", "w") as draft:
            json.dump(self.ledger, draft, indent=1)
            draft.flush()
            os.fsync(draft.fileno())
        os.replace(draft.name, self.ledger_path)

    def run(self, command: str, name: str) -> Optional[str]:
        """What the command printed, or None after noting that it failed."""
        try:
            fields = dict(self.machines[name], name=name)
            argv = [word.format(**fields) for word in self.commands[command]]
            return subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True,
                                  timeout=COMMAND_TIMEOUT_S, check=True).stdout
        except (OSError, KeyError, subprocess.SubprocessError) as problem:
            # Not the problem's own text: it quotes the command line, which may hold a password.
            self.failures.append(f"`{command}` failed for {name} ({type(problem).__name__})")
            return None

    def run_all(self, command: str, names: List[str]) -> Dict[str, str]:
        with ThreadPoolExecutor(64) as threads:
            outputs = list(threads.map(lambda name: self.run(command, name), names))
        return {name: output for name, output in zip(names, outputs) if output is not None}

    def power(self, names: List[str]) -> Dict[str, bool]:
        """Leaves out the machines that gave no clear answer."""
        power = {}
        for name, output in self.run_all("status", names).items():
            word = re.search(r"\b(on|running|off)\s*$", output, re.IGNORECASE)
            if word:
                power[name] = word[1].lower() != "off"
            else:
                self.failures.append(f"`status` says neither on nor off for {name}")
        return power

    def live(self) -> Dict[str, Json]:
        return {id: entry for id, entry in self.ledger.items() if "ended" not in entry}

    def enter(self, name: str, **fields: Any) -> str:
        id = f"{name}.{uuid.uuid4().hex[:12]}"
        self.ledger[id] = {"machine": name, "launched": time.time(), "tags": {}, **fields}
        return id

    def record(self, id: str, state: str) -> Json:
        entry = self.ledger[id]
        machine = self.machines.get(entry["machine"], {})
        launched = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(entry["launched"]))
        return {"id": id, "state": state, "name": entry["machine"], "tags": entry["tags"],
                "address": machine.get("address"), "subnet": machine.get("subnet"),
                "launched": launched}

    def observe(self, ids: List[str]) -> List[Json]:
        """Says nothing of an instance whose machine cannot be asked."""
        live = self.live()
        power = self.power([live[id]["machine"] for id in ids if id in live])
        records = []
        for id in ids:
            entry = self.ledger.get(id)
            if entry is None:
                records.append({"id": id, "state": "not-found"})
            elif "ended" in entry:
                records.append(self.record(id, "ended"))
            elif entry["machine"] in power:
                records.append(self.record(id, advance(entry, power[entry["machine"]])))
        self.save()
        return records

    def reply(self, instances: List[Json], **more: Any) -> Json:
        if self.failures:
            message = "; ".join(self.failures[:5])
            more["error"] = {"cause": "cloud-error", "code": "PowerControl", "message": message}
        return {"instances": instances, **more}


def advance(entry: Json, is_on: bool) -> str:
    """Brings a ledger entry up to date with its machine, and returns its state."""
    if is_on:
        entry["seen_on"] = True
        return "ending" if entry.get("ending") else "running"
    if entry.get("ending") or not entry["tags"]:
        entry["ended"] = time.time()
        return "ended"
    young = not entry.get("seen_on") and time.time() < entry["launched"] + POWER_ON_S
    return "starting" if young else "stopped"


def in_pool(rack: Rack, pool: Json) -> List[str]:
    names = [name for name, machine in rack.machines.items()
             if machine.get("type") in (pool["types"] or [machine.get("type")])
             and machine.get("subnet") in (pool["subnets"] or [machine.get("subnet")])]
    if not names:
        raise Refusal("bad-config", "NoSuchMachine", "no machine has the pool's type and subnet")
    return names


def choose(rack: Rack, request: Json) -> List[str]:
    """A machine that is on without our having launched it is someone else's."""
    taken = {entry["machine"] for entry in rack.live().values()}
    names = [name for name in in_pool(rack, request["pool"]) if name not in taken
             and name in (request["names"] or [name])
             and request["subnet"] in (None, rack.machines[name].get("subnet"))]
    groups: Dict[Optional[str], List[str]] = {}
    for name, is_on in rack.power(names).items():
        if not is_on:
            subnet = rack.machines[name].get("subnet") if request["one_subnet"] else None
            groups.setdefault(subnet, []).append(name)
    rack.failures.clear()  # a machine that cannot be reached is one fewer to be had
    free = max(groups.values(), key=len) if groups else []
    return free[:request["count"]] if len(free) >= request["minimum"] else []


def launch(rack: Rack, request: Json) -> Json:
    ids = [id for id, entry in rack.ledger.items() if entry.get("token") == request["token"]]
    if not ids:
        ids = [rack.enter(name, token=request["token"], tags=request["tags"], unsent=True)
               for name in choose(rack, request)]
        rack.save()  # before any machine starts, so that a repeat after a crash finds them
    unsent = {rack.ledger[id]["machine"]: id for id in ids if rack.ledger[id]["unsent"]}
    for name in rack.run_all("on", list(unsent)):
        rack.ledger[unsent[name]]["unsent"] = False
    rack.save()
    reply = rack.reply([rack.record(id, "starting") for id in ids])
    if len(ids) < request["count"]:
        reply.setdefault("error", {"cause": "no-capacity", "code": "NoFreeMachine",
                                   "message": "too few machines are free and reachable"})
    return reply


def terminate(rack: Rack, request: Json) -> Json:
    live = rack.live()
    doomed = [live[id] for id in request["ids"] if id in live]
    for entry in doomed:
        entry.update(ending=True, unsent=False)
    rack.save()
    power = rack.power([entry["machine"] for entry in doomed])
    rack.run_all("off", [name for name, is_on in power.items() if is_on])
    return rack.reply(rack.observe(request["ids"]))


def describe(rack: Rack, request: Json) -> Json:
    return rack.reply(rack.observe(request["ids"]))


def list_all(rack: Rack, request: Json) -> Json:
    instances = rack.observe(list(rack.live()))
    return rack.reply(instances, complete=not rack.failures)


def find(rack: Rack, request: Json) -> Json:
    """For `freshet adopt`. A machine that someone else switched on gets an id, and no tags."""
    taken = {entry["machine"] for entry in rack.live().values()}
    names = [name for name, machine in rack.machines.items()
             if name not in taken and machine["address"] in request["addresses"]]
    for name, is_on in rack.power(names).items():
        if is_on:
            rack.enter(name)
    return list_all(rack, request)


def tag(rack: Rack, request: Json) -> Json:
    for id in request["ids"]:
        if id not in rack.live():
            raise Refusal("bad-config", "NoSuchInstance", f"{id} is not running")
        rack.ledger[id]["tags"].update(request["tags"])
    rack.save()
    return {}


def check(rack: Rack, request: Json) -> Json:
    if request["pool"]:
        rack.power(in_pool(rack, request["pool"]))
    return rack.reply([])


def console(rack: Rack, request: Json) -> Json:
    """The end of the file in which a console server, such as conserver, logs the machine."""
    if not rack.console_log:
        raise Refusal("bad-config", "Unsupported", "the settings have no console_log")
    if request["id"] not in rack.live():
        raise Refusal("bad-config", "NoSuchInstance", f"{request['id']} is not running")
    path = rack.console_log.format(name=rack.ledger[request["id"]]["machine"])
    try:
        with open(path, "rb") as log:
            log.seek(max(0, os.path.getsize(path) - CONSOLE_BYTES))
            return {"console_base64": base64.b64encode(log.read()).decode()}
    except OSError as problem:
        raise Refusal("bad-config", "NoConsoleLog", str(problem)) from problem


OPERATIONS: Dict[str, Callable[[Rack, Json], Json]] = {
    "launch": launch, "terminate": terminate, "describe": describe, "list": list_all,
    "find": find, "tag": tag, "check": check, "console": console}


def answer(request: Json) -> Json:
    try:
        if request["op"] not in OPERATIONS:
            raise Refusal("bad-config", "Unsupported", f"this script has no {request['op']}")
        if not request["cloud"]["credentials"]:
            raise Refusal("bad-config", "BadSettings", "set `credentials` to the list of machines")
        return OPERATIONS[request["op"]](Rack(Path(request["cloud"]["credentials"])), request)
    except Refusal as refusal:
        return {"error": refusal.error}


if __name__ == "__main__":
    print(json.dumps({"version": 1, **answer(json.load(sys.stdin))}))
