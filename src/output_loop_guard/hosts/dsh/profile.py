"""One DSH profile on disk, and what it holds of ours or of the JavaScript plugin."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from ...errors import GuardError
from . import BUNDLE_NAME, ROW_ID

MAX_FILE_BYTES = 4 << 20

Holder = Literal["nothing", "copy", "package", "original"]
"""Our `copy`, our `package` added by `dsh plugin add`, or the `original` plugin of the same name."""


class Expression(str):
    """A `!!js` value, which only DSH can work out."""


class _RowLoader(yaml.SafeLoader):
    pass


_RowLoader.add_multi_constructor("", lambda loader, tag, node: Expression(node.value))


def parse_rows(text: str) -> list[dict[str, Any]]:
    rows = yaml.load(text, _RowLoader)
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


@dataclass(frozen=True)
class Profile:
    home: Path
    name: str

    def __post_init__(self) -> None:
        if self.name in ("", ".", "..", "node_modules") or any(char in self.name for char in "/\\:"):
            raise GuardError(f"{self.name!r} is not a profile's name")

    @property
    def manifest_path(self) -> Path:
        return self.home / "profiles" / self.name / "package.json"

    @property
    def bundle_dir(self) -> Path:
        return self.manifest_path.parent / "node_modules" / BUNDLE_NAME

    def patch_paths(self) -> list[Path]:
        """The user's patch files that apply to this profile. A later one overrides an earlier one."""
        paths = (self.manifest_path.with_name("cordis.patch.yml"), self.home / "cordis.patch.yml")
        return [path for path in paths if path.exists()]

    def manifest(self) -> dict[str, Any]:
        manifest = _read_json(self.manifest_path)
        try:
            bundles = manifest["dsh"]["profile"]["bundles"]
        except (KeyError, TypeError):
            bundles = None
        if not isinstance(bundles, list):
            raise GuardError(f"{self.manifest_path} has no dsh.profile.bundles list, so it is no DSH profile")
        return dict(manifest)

    def holder(self) -> Holder:
        added = BUNDLE_NAME in (self.manifest().get("dependencies") or {})
        package = self.bundle_dir / "package.json"
        if not package.exists():
            return "original" if added else "nothing"
        if "loopGuardShim" not in _read_json(package):
            return "original"
        return "package" if added else "copy"

    def conflict(self) -> str | None:
        """How to switch from another guard that is in the way, if there is one."""
        if self.holder() == "original":
            return (
                f"profile {self.name} has the JavaScript plugin, and two guards would undo each other. To switch, run "
                f"`dsh plugin --profile {self.name} remove {BUNDLE_NAME}` (if you copied it in, delete "
                f"{self.bundle_dir}), then `loop-guard dsh install`. Your config row keeps working."
            )
        for path in self.patch_paths():
            if _inserts_guard(path):
                return (
                    f"{path} inserts a loop guard, probably the JavaScript plugin. To switch, replace that insert "
                    f"with `- id: {ROW_ID}` and its `config`, then run `loop-guard dsh install`."
                )
        return None


def select_profiles(home: Path, names: Sequence[str]) -> list[Profile]:
    """The named profiles, or else all that exist."""
    names = names or [path.parent.name for path in sorted((home / "profiles").glob("*/package.json"))]
    return [Profile(home, name) for name in names]


def own_rows(path: Path) -> list[dict[str, Any]]:
    """The rows of a patch file that configure the guard."""
    return [row for row in _read_rows(path) if row.get("id") == ROW_ID]


def _read_rows(path: Path) -> list[dict[str, Any]]:
    try:
        return parse_rows(_read(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise GuardError(f"{path} is not valid YAML, so DSH cannot start: {error}") from error


def _inserts_guard(path: Path) -> bool:
    inserted = [new for row in _read_rows(path) if isinstance(row.get("insert"), list) for new in row["insert"]]
    return any(
        isinstance(new, dict) and (new.get("id") == ROW_ID or BUNDLE_NAME in str(new.get("name"))) for new in inserted
    )


def _read(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise GuardError(f"{path} is larger than the limit of {MAX_FILE_BYTES} bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise GuardError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def _read_json(path: Path) -> Any:
    try:
        return json.loads(_read(path))
    except ValueError as error:
        raise GuardError(f"{path} is not valid JSON: {error}") from error
