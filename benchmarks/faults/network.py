"""Hosts on one machine: namespaces with their own names and processes, joined only to each other."""

import socket
import subprocess
from pathlib import Path

import psutil

from benchmarks.faults.lab import until

# A shell is the first process, as that one has to collect orphans.
ISOLATED = [
    *["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"],
    *["bash", "-c", 'ip link set lo up && "$@"; exit $?', "isolated"],
]
ADDRESSES = {"head": "10.99.0.1", "node1": "10.99.0.11", "node2": "10.99.0.12"}


def become_the_head(folder: Path) -> None:
    """Give this namespace its name, and the bridge that the other hosts join."""
    if [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] != ["lo"]:
        raise RuntimeError("This changes the network and /etc/hosts, so it runs only inside ISOLATED.")
    names = folder / "hosts"
    names.write_text("127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()))
    subprocess.run(["mount", "--bind", names, "/etc/hosts"], check=True)
    subprocess.run(["mount", "--bind", "/dev/null", "/etc/resolv.conf"], check=True)
    socket.sethostname("head")
    _ip("link add name lan type bridge")
    _ip(f"address add {ADDRESSES['head']}/24 dev lan")
    _ip("link set lan up")


class Host:
    def __init__(self, name: str) -> None:
        self.name = name
        self._owner = subprocess.Popen([*ISOLATED, "sleep", "infinity"], stderr=subprocess.DEVNULL)
        until(lambda: len(psutil.Process(self._owner.pid).children(recursive=True)) == 2, f"{name} starting")
        self._first = psutil.Process(self._owner.pid).children()[0]
        self._port = f"to-{self._first.pid}"
        _ip(f"link add name {self._port} type veth peer name eth0 netns {self._first.pid}")
        _ip(f"link set {self._port} master lan up")
        set_up = f"hostname {name} && ip address add {ADDRESSES[name]}/24 dev eth0 && ip link set eth0 up"
        subprocess.run(self.command("sh", "-c", set_up), check=True)

    def command(self, *words: str) -> list[str]:
        """The command that runs another on this host."""
        return [
            "nsenter",
            f"--target={self._first.pid}",
            "--net",
            "--uts",
            "--pid",
            "--mount",
            "--wd",
            *words,
        ]

    def runs(self, title: str) -> bool:
        return title in subprocess.check_output(self.command("ps", "-eo", "args"), text=True)

    def cut_link(self) -> None:
        _ip(f"link set {self._port} down")

    def kill(self) -> None:
        """End all of its processes at once."""
        self._first.kill()
        self._owner.wait()
        _ip("neighbour flush dev lan")


def _ip(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)
