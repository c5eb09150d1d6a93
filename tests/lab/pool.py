"""A private one-machine HTCondor pool on loopback: Debian 13's `condor` package, in a chroot. Needs root.

    with Pool("MAX_HISTORY_LOG = 20000") as pool:
        cluster_id = pool.submit("executable = /bin/true\\nqueue 3", user="bob")
        pool.wait_for_history(cluster_id, jobs=3)
        shipper.start("run", "--url", url, env=pool.env)

The chroot shares the host's /tmp, so the pool's files have the same paths for its daemons and for the agent.
Mounts are made in a namespace of each process's own, and go when it does.
"""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from tests.lab.machine import IS_ROOT, SYSTEM_PATH, Unavailable, cached, free_port, program, scratch, wait_for

USERS = ("alice", "bob")
GANGLIAD = "/usr/libexec/condor/condor_gangliad"

_ENTER = 'mount -t proc proc "$0/proc" && mount --rbind /tmp "$0/tmp" && exec chroot "$0" "$@"'
_INSTALL = f"""
printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
export DEBIAN_FRONTEND=noninteractive
apt-get install -y -q --no-install-recommends -o DPkg::Options::=--force-unsafe-io condor procps tzdata
apt-get clean
for user in {" ".join(USERS)}; do useradd "$user"; done
"""


def install():
    """The root of a Debian system that has HTCondor."""
    if not IS_ROOT:
        raise Unavailable("HTCondor's daemons run in a chroot, which needs root")
    _prepare(program("unshare"), "--mount", "--pid", "--fork", "true")
    return cached("debian", _bootstrap)


def _bootstrap(root):
    _prepare("unshare", "--mount", program("debootstrap"), "--variant=minbase", "trixie", root)
    (root / "etc/hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    _prepare("unshare", "--mount", "sh", "-c", _ENTER, root, "sh", "-ec", _INSTALL)


def _prepare(*command):
    environment = os.environ | {"PATH": SYSTEM_PATH, "LC_ALL": "C", "TMPDIR": "/tmp"}
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, umask=0o022
    )
    if done.returncode:
        raise Unavailable(f"cannot set up HTCondor's chroot: {done.stdout[-600:]}{done.stderr[-600:]}")


class Pool:
    """`config` is added to the condor_config beside this module. `env` points a client at the pool."""

    def __init__(self, config="", *, timezone="UTC"):
        self._root = install()
        self._master = None
        self.directory = scratch("pool")
        self.collector = f"127.0.0.1:{free_port()}"
        self.schedd = "ap1.example.org"
        self.log = self.directory / "log"
        self.spool = self.directory / "spool"
        self.history = self.spool / "history"
        self.event_log = self.log / "EventLog"
        self.config_file = self.directory / "condor_config"
        self.env = {"CONDOR_CONFIG": str(self.config_file), "TZ": timezone}

        common = Path(__file__).with_name("condor_config").read_text()
        own = f"LOCAL_DIR = {self.directory}\nCOLLECTOR_HOST = {self.collector}\n"
        self.config_file.write_text(f"{own}{common}{config}\n")
        self.config_file.chmod(0o644)
        self.run("install", "-d", "-o", "condor", "-g", "condor", "log", "spool", "execute", "lock")
        self.run("install", "-d", "config.d", "passwords.d", "tokens.d")
        for user in USERS:
            self.run("install", "-d", "-o", user, "-g", user, self.home(user))

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.remove()
            raise

    def __exit__(self, *_):
        self.remove()

    def start(self):
        self._master = self.spawn("condor_master", "-f", output=self.directory / "master.out")
        wait_for(self._is_ready, "the pool's daemons", timeout_seconds=120)
        return self

    def stop(self):
        """End every daemon and job at once, as a power cut would. The files stay, for `start`."""
        if self._master:
            self._master.end()
            self._master = None

    def remove(self):
        self.stop()
        shutil.rmtree(self.directory)

    def home(self, user):
        return self.directory / "home" / user

    def run(self, *command, user=None, input="", env=None, check=True):
        """The standard output of a program in the chroot, run as root or as `user` in their home."""
        wrapped = ["unshare", "--mount", *self._inside(command, user, env)]
        done = subprocess.run(wrapped, input=input, capture_output=True, text=True, errors="replace")
        if check and done.returncode:
            raise RuntimeError(f"{command[0]} exited with {done.returncode}: {done.stdout}{done.stderr}")
        return done.stdout

    def spawn(self, *command, output, env=None):
        """Start a program in the chroot, writing to the file `output`. Use the result in a `with`."""
        with output.open("a") as log:
            return _Namespace(self._inside(command, None, env), log)

    def gangliad(self, *, output, **knobs):
        """Start condor_gangliad, which logs each value that it would publish. `knobs` are its settings."""
        knobs = {
            "SEC_USE_FAMILY_SESSION": "false",
            "GANGLIA_LIB": "NOOP",
            "GANGLIAD_DEBUG": "D_FULLDEBUG",
            "GANGLIA_SEND_DATA_FOR_ALL_HOSTS": "true",
            "GANGLIAD_INTERVAL": 20,
        } | knobs
        env = {f"_condor_{name}": value for name, value in knobs.items()}
        return self.spawn(GANGLIAD, "-f", "-t", output=output, env=env)

    def submit(self, description="executable = /bin/true\nqueue", user="alice"):
        """The ClusterId of the jobs."""
        printed = self.run("condor_submit", "-terse", "-", user=user, input=f"{description}\n")
        return int(printed.partition(".")[0])

    def wait_for_history(self, cluster_id, jobs=1):
        query = ("condor_history", cluster_id, "-af", "ProcId")
        wait_for(lambda: len(self.run(*query).split()) >= jobs, f"cluster {cluster_id} to finish", 120)

    def wait_for_status(self, cluster_id, status, jobs=1):
        """`status` is a JobStatus: 1 idle, 2 running, 5 held."""
        query = ("condor_q", cluster_id, "-af", "JobStatus")
        what = f"cluster {cluster_id} to reach status {status}"
        wait_for(lambda: self.run(*query).split().count(str(status)) >= jobs, what, 120)

    def _inside(self, command, user, env):
        variables = {"PATH": SYSTEM_PATH, **self.env, **(env or {})}
        become = []
        if user:
            variables |= {"HOME": self.home(user), "USER": user}
            become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        assignments = [f"{name}={value}" for name, value in variables.items()]
        folder = self.home(user) if user else self.directory
        inner = ["env", "-i", "-C", folder, *assignments, *become, *command]
        return [str(word) for word in ("env", f"PATH={SYSTEM_PATH}", "sh", "-c", _ENTER, self._root, *inner)]

    def _is_ready(self):
        if self._master.poll() is not None:
            raise RuntimeError(f"condor_master exited: {(self.directory / 'master.out').read_text()}")
        started = self.run("condor_config_val", "DAEMON_LIST")
        advertised = self.run("condor_status", "-any", "-af", "MyType", check=False).split()
        ad_types = {"MASTER": "DaemonMaster", "SCHEDD": "Scheduler", "STARTD": "Machine"}
        return all(ad_type in advertised for daemon, ad_type in ad_types.items() if daemon in started)


class _Namespace(subprocess.Popen):
    """A program in a PID namespace of its own, so that its descendants, and only they, end with it."""

    def __init__(self, command, log):
        unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
        super().__init__([*unshare, *command], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def __exit__(self, *_):
        self.end()

    def end(self):
        if self.poll() is None:
            # `unshare` exits once the namespace is empty, if its child is killed and not itself.
            children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
            os.kill(int(children[0]) if children else self.pid, signal.SIGKILL)
        self.wait()
