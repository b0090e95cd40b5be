"""Private network, mount, pid and cgroup namespaces. All that the node makes ends with them."""

import os
import platform
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from .packages import run

INSIDE = "GPUYARD_NODE_TIER"
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--mount-proc"]
_CGROUPS = Path("/sys/fs/cgroup")


def why_not():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the node tier needs x86-64 Linux"
    if os.geteuid():
        return "the node tier needs root"
    if missing := [name for name in ("apt-get", "unshare") if not shutil.which(name)]:
        return f"the node tier needs {' and '.join(missing)}"
    if subprocess.run([*UNSHARE, "true"], capture_output=True, check=False).returncode:
        return "the node tier needs the right to make namespaces"
    if not all(os.access(folder, os.W_OK) for folder, _, _ in _hierarchies()):
        return "the node tier needs the right to make cgroups"
    return None


def _hierarchies():
    mounts = (line.split()[1:4] for line in Path("/proc/mounts").read_text().splitlines())
    return [(Path(folder), kind, options) for folder, kind, options in mounts if kind in ("cgroup", "cgroup2")]


def _parent(folder, kind, options):
    """Our own cgroup, so that its limits hold. Version 2 gives no controllers to the children of a busy one."""
    for line in Path("/proc/self/cgroup").read_text().splitlines() if kind == "cgroup" else ():
        _, controllers, path = line.split(":", 2)
        if controllers.split(",")[0] in options.split(",") and (own := folder / path.lstrip("/")).is_dir():
            return own
    return folder


def _remove(group):
    # The kernel takes a moment to end the namespace's processes.
    deadline = time.monotonic() + 30
    while group.exists() and time.monotonic() < deadline:
        for folder, _, _ in os.walk(group, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()
        time.sleep(0.05)
    if group.exists():
        raise RuntimeError(f"{group} is still in use")


@contextmanager
def _own_cgroups():
    groups = [_parent(*hierarchy) / f"gpuyard-node-{os.getpid()}" for hierarchy in _hierarchies()]
    try:
        for group in groups:
            group.mkdir()
            for name in ("cpuset.cpus", "cpuset.mems"):
                with suppress(FileNotFoundError):  # A new version 1 cpuset is empty, and takes no process.
                    (group / name).write_text((group.parent / name).read_text())
        yield groups
    finally:
        for group in groups:
            _remove(group)


def run_inside(command, tools):
    """Returns its exit status."""
    env = os.environ | {INSIDE: "1", "PATH": f"{tools / 'bin'}:{os.environ['PATH']}"}
    # A shell is the first process, since that one has to reap containerd's orphans.
    first = ["sh", "-c", '"$@"; exit $?', "sh"]
    with _own_cgroups() as groups:

        def join():
            for group in groups:
                (group / "cgroup.procs").write_text("0")

        with subprocess.Popen([*UNSHARE, "--kill-child", *first, *command], env=env, preexec_fn=join) as process:
            try:
                return process.wait()
            finally:
                process.kill()


def is_inside():
    """The variable alone would let a stray `export` mount over the machine's own folders."""
    return INSIDE in os.environ and os.getppid() == 1


def make_private():
    """Covers the folders that a node writes to, and shows only our own cgroups."""
    for folder in ("/run", "/var/lib", "/var/log"):
        run("mount", "-t", "tmpfs", "-o", "mode=755", "--make-shared", "tmpfs", folder)
    hierarchies = _hierarchies()
    run("umount", "--recursive", "--lazy", _CGROUPS)
    run("mount", "-t", "tmpfs", "tmpfs", _CGROUPS)
    for folder, kind, options in hierarchies:
        folder.mkdir(exist_ok=True)
        controllers = [option for option in options.split(",") if not option.startswith("release_agent")]
        run("mount", "-t", kind, "-o", ",".join(controllers), kind, folder)
    if (_CGROUPS / "cgroup.controllers").exists():
        (_CGROUPS / "init").mkdir()
        for pid in (_CGROUPS / "cgroup.procs").read_text().split():
            (_CGROUPS / "init/cgroup.procs").write_text(pid)


def cover(path, text):
    """Gives a file other contents, in these namespaces only."""
    file = Path("/run") / Path(path).name
    file.write_text(text)
    run("mount", "--bind", file, path)
