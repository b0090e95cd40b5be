"""Imports follow the data: stack file → spec → plan → resources."""

import ast
import tomllib

import pytest

from stacks import ROOT

MAY_IMPORT = {
    "planner": set(),
    "transfer": {"planner"},
    "sources": {"planner", "transfer"},
    "components": {"planner", "sources", "transfer"},
    "workloads": {"planner", "sources", "transfer", "components"},
    "infra": {"planner", "sources", "transfer", "components", "workloads"},
    "operations": {"planner", "sources", "transfer"},
    "rehearsal": set(),
    "cli": {"planner", "sources", "transfer", "operations", "rehearsal"},
}


def imports(folder):
    """Our folders and other packages, by their first name."""
    for file in (ROOT / folder).rglob("*.py"):
        package = file.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                above = package[: len(package) - node.level + 1] if node.level else ()
                yield from [*above, *(node.module or node.names[0].name).split(".")][:1]


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_those_below_it(folder):
    assert set(imports(folder)) & {*MAY_IMPORT, "gpuyard"} <= {folder, *MAY_IMPORT[folder]}


def test_the_planner_knows_nothing_of_pulumi_azure_or_the_network():
    assert "pydantic" in set(imports("planner"))
    assert not [name for name in imports("planner") if name.startswith(("pulumi", "azure", "http", "socket", "os"))]


def test_copying_needs_no_pulumi():
    assert not [name for name in imports("transfer") if name.startswith("pulumi")]


def test_every_folder_is_installed_under_gpuyard():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [file.parent.relative_to(ROOT).parts for top in MAY_IMPORT for file in (ROOT / top).rglob("__init__.py")]
    assert sorted(declared) == sorted(".".join(("gpuyard", *parts)) for parts in found)


def test_no_credential_that_probes_the_network_is_used():
    source = "".join(file.read_text() for top in MAY_IMPORT for file in (ROOT / top).rglob("*.py"))
    assert "AzureCliCredential" in source
    assert "DefaultAzureCredential" not in source
    assert "ManagedIdentityCredential" not in source
