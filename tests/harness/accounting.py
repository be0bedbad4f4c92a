"""A private MariaDB and slurmdbd for a cluster: the `accounting` fixture."""

import getpass
import subprocess

from harness import processes
from harness.slurm import CONTROLLER
from harness.wait import wait_for

SLURMDBD = ("127.0.0.1", 6819)


class Accounting:
    def __init__(self, slurm):
        self._slurm = slurm
        self._folder = slurm.folder
        self._socket = slurm.folder / "database/socket"  # in a folder that only its owner may enter
        self._daemons = []
        self.slurm_conf = ("AccountingStorageType=accounting_storage/slurmdbd\n"
                           f"AccountingStorageHost={SLURMDBD[0]}\n"
                           f"AccountingStoragePass={self._folder}/munge.sock\n"
                           "AccountingStorageEnforce=limits,qos\n"
                           "GresTypes=gpu\nAccountingStorageTRES=gres/gpu\n")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in reversed(self._daemons):
            daemon.kill()
            daemon.wait()

    def start(self):
        """Before the cluster, whose slurm.conf must have `self.slurm_conf`."""
        self._slurm.start_munge()
        self._start_database()
        conf = self._folder / "slurmdbd.conf"
        conf.write_text(f"""\
AuthInfo=socket={self._folder}/munge.sock
DbdHost=localhost
SlurmUser={getpass.getuser()}
PidFile={self._folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
""")
        conf.chmod(0o600)
        self._start(["slurmdbd", "-D"], SLURMDBD)

    def wait_for_controller(self):
        """Until then, slurmdbd neither knows the cluster's resources nor tells it of changes."""
        wait_for(lambda: str(CONTROLLER[1]) in self.manage("show", "cluster", "format=ControlPort")
                 and "gpu" in self.manage("show", "tres"))

    def manage(self, *words):
        return self._slurm.run("sacctmgr", "--immediate", "--noheader", "--parsable2", *words)

    def _start_database(self):
        options = ["--no-defaults", f"--datadir={self._folder}/database",
                   f"--user={getpass.getuser()}", "--innodb-log-file-size=8M",
                   "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync",
                   # A server that starts deletes the temporary tables that it finds there.
                   "--innodb-flush-method=nosync", f"--tmpdir={self._folder}"]
        made = subprocess.run(["mariadb-install-db", *options, "--skip-test-db", "--force"],
                              capture_output=True, text=True)
        assert made.returncode == 0, made.stdout + made.stderr
        self._start(["mariadbd", *options, "--skip-grant-tables", "--skip-networking",
                     f"--socket={self._socket}"], self._socket)

    def _start(self, argv, address):
        # A newer Slurm's client library would insist on TLS, which this server lacks.
        env = {**self._slurm.env, "MYSQL_UNIX_PORT": str(self._socket),
               "MARIADB_TLS_DISABLE_PEER_VERIFICATION": "1"}
        self._daemons.append(processes.start([*processes.DIE_WITH_CALLER, *argv],
                                             self._folder / f"log/{argv[0]}.log", env=env))
        processes.wait_until_serving(self._daemons[-1], address)
