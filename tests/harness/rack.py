"""Machines for examples/power-provider.py to switch on and off."""

import json

from harness.paths import ROOT

EXAMPLE = ROOT / "examples/power-provider.py"


class Rack:
    """The example's settings for some machines, whose power is a file each."""

    def __init__(self, folder, count=3):
        self.folder = folder
        self.addresses = {f"m{number}": f"127.9.0.{number}" for number in range(1, count + 1)}
        self.cloud = {"provider": "script", "program": str(EXAMPLE),
                      "credentials": str(folder / "rack.json")}
        for name in self.addresses:
            self.switch(name).write_text("Chassis Power is off\n")
            self.console(name).touch()
        switch = str(self.switch("{name}"))
        settings = json.loads(EXAMPLE.with_suffix(".json").read_text())
        settings.update(
            ledger="ledger.json", status=["cat", switch], console_log=str(self.console("{name}")),
            on=["sed", "-i", "s/off$/on/", switch], off=["sed", "-i", "s/on$/off/", switch],
            machines={name: {"address": address} for name, address in self.addresses.items()})
        (folder / "rack.json").write_text(json.dumps(settings))

    def switch(self, name):
        return self.folder / f"{name}.power"

    def console(self, name):
        return self.folder / f"{name}.console"

    def on(self):
        return [name for name in self.addresses if self.switch(name).read_text().endswith("on\n")]
