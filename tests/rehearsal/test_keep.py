"""--keep, Ctrl-C, and what a rehearsal leaves alone."""

import os
import signal
import subprocess

import psutil
import pytest

from stacks import API, GPUYARD, T4, write_files, write_stack

STACK = {
    "kubernetes:kubeconfig": "/real/kubeconfig",
    "azure-native:clientSecret": "a-real-credential",
    "pools": {"t4": {"size": T4}},
    "serving": {"api": API},
}


@pytest.fixture
def start(tmp_path):
    project = tmp_path / "project"
    pulumi_yaml = "name: mine\nruntime: python\nbackend: {url: 'azblob://real'}\n"
    write_files(project, {"Pulumi.yaml": pulumi_yaml, "__main__.py": "import mine\n"})
    write_files(project, {"mine.py": "from gpuyard.infra.program import run\nrun()\n"})
    write_stack(project, STACK)
    (tmp_path / "tmp").mkdir()
    env = {**os.environ, "TMPDIR": str(tmp_path / "tmp"), "ARM_CLIENT_SECRET": "a-real-credential"}
    before, started = sorted(project.rglob("*")), []

    def run(until):
        command = [GPUYARD, "rehearse", "test", "--keep"]
        process = subprocess.Popen(command, cwd=project, env=env, text=True, stdout=-1, stderr=subprocess.STDOUT)
        started.append(process)
        lines = []
        for line in process.stdout:
            lines.append(line.strip())
            if until in line:
                return process, lines
        raise AssertionError(lines)

    yield run
    for process in started:
        process.terminate()
        process.communicate()
    left = [p for p in psutil.process_iter(["environ"]) if str(tmp_path) in (p.info["environ"] or {}).get("HOME", "")]
    assert (left, list((tmp_path / "tmp").iterdir())) == ([], [])
    assert sorted(project.rglob("*")) == before


def test_the_kubeconfig_output_works_with_kubectl_unattended(start, tmp_path):
    process, lines = start("Its copy of the stack file")
    script = [line for line in lines if line.startswith("export ")]
    script += ["pulumi stack output kubeconfig --show-secrets > config", "kubectl --kubeconfig config get deployments"]
    shell = subprocess.run(["sh", "-ec", "\n".join(script)], cwd=tmp_path, capture_output=True, text=True, input="")
    assert shell.stdout.splitlines()[1].split()[:2] == ["api", "1/1"], shell.stderr

    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    sockets = [socket for member in family for socket in member.net_connections()]
    assert len([socket for socket in sockets if socket.status == "LISTEN"]) >= 6
    assert {end.ip.removeprefix("::ffff:") for s in sockets for end in (s.laddr, s.raddr) if end} == {"127.0.0.1"}
    assert not [child for child in family[1:] if "a-real-credential" in str(child.environ())]
    (copy,) = tmp_path.glob("tmp/*/project/Pulumi.test.yaml")
    assert "real" not in copy.read_text() + copy.with_name("Pulumi.yaml").read_text()

    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_midway_leaves_nothing(start, ending):
    process, _ = start("pulumi up")
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(4)
    process.send_signal(ending)
    assert process.wait(30) == 130
