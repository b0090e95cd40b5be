"""What a rehearsal found, and the files that it leaves."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from .provider import Json


@dataclass
class Report:
    providers: dict[str, str]
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pods: list[Json] = field(default_factory=list)
    claims: list[Json] = field(default_factory=list)
    changes: list[Json] = field(default_factory=list)
    second_preview: list[Json] | None = None
    """The changes that it showed, as it is or after a refresh. None where it never ran."""
    stored: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each container's and share's files, with their sizes."""
    not_run: list[str] = field(default_factory=list)
    state: Json = field(default_factory=dict)
    objects: list[Json] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.errors

    def write(self, folder: Path) -> None:
        report = {
            "ok": self.ok,
            "providers": self.providers,
            "pods": self.pods,
            "changes": self.changes,
            "secondPreviewChanges": None if self.second_preview is None else len(self.second_preview),
            "claims": self.claims,
            "stored": self.stored,
            "errors": self.errors,
            "warnings": self.warnings,
            "notRun": self.not_run,
        }
        objects = {"apiVersion": "v1", "kind": "List", "items": self.objects}
        for name, content in [("report", report), ("state", self.state), ("objects", objects)]:
            (folder / f"{name}.json").write_text(json.dumps(content, indent=2) + "\n")
