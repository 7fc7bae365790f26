"""Adds the guard to DSH profiles as a bundle, and takes it out.

A bundle is DSH's lowest layer, so a row of the user's in any patch file overrides it, with or without
its name. Patch files are never written.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...errors import GuardError
from . import BUNDLE_DIR, BUNDLE_NAME, ROW_ID, own_command
from .profile import Profile, own_rows, select_profiles
from .runtime import SHIPPED_PROFILES, compose, find_dsh


def install(home: Path, names: Sequence[str]) -> Iterator[str]:
    """Install in the named profiles, or in all. Yields a line for each. Nothing changes unless all can."""
    profiles = select_profiles(home, names)
    missing = [profile for profile in profiles if not profile.manifest_path.exists()]
    conflicts = [conflict for profile in profiles if profile not in missing and (conflict := profile.conflict())]
    if conflicts:
        raise GuardError("\n".join(dict.fromkeys(conflicts)))
    dsh = find_dsh()
    if dsh and not names:
        missing = [profile for name in SHIPPED_PROFILES if (profile := Profile(home, name)) not in profiles]
        profiles += missing
    if not profiles or (missing and not dsh):
        wanted = f"no profile {missing[0].name}" if missing else "no profile"
        raise GuardError(
            f"{home} has {wanted}, and there is no dsh on PATH to make one. Start DSH once, or set DSH_HOME."
        )
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda profile: compose(dsh or [], home, profile.name), missing))
    for profile in missing:
        if conflict := profile.conflict():
            raise GuardError(conflict)
    for profile in profiles:
        # The bundle is whole before the manifest names it.
        changed = profile.holder() != "package" and _copy_bundle(profile.bundle_dir)
        changed |= _list_bundle(profile, listed=True)
        yield f"{profile.name}: {'installed' if changed else 'already installed'}"


def uninstall(home: Path, names: Sequence[str]) -> Iterator[str]:
    profiles = select_profiles(home, names)
    for profile in profiles:
        if not profile.manifest_path.exists():
            raise GuardError(f"{home} has no profile {profile.name}")
    for profile, holder in [(profile, profile.holder()) for profile in profiles]:
        if holder in ("package", "original"):
            yield f"{profile.name}: left as it is; use `dsh plugin --profile {profile.name} remove {BUNDLE_NAME}`"
            continue
        changed = _list_bundle(profile, listed=False)
        if holder == "copy":
            shutil.rmtree(profile.bundle_dir)
        yield f"{profile.name}: {'removed' if changed or holder == 'copy' else 'not installed'}"
    yield from _rows_left_behind(profiles)


def _rows_left_behind(profiles: Sequence[Profile]) -> Iterator[str]:
    paths = (path for profile in profiles if profile.holder() == "nothing" for path in profile.patch_paths())
    for path in dict.fromkeys(paths):
        try:
            if own_rows(path):
                yield (
                    f"{path} still has your config row, `id: {ROW_ID}`. Delete it unless a profile still has the "
                    "guard. If it is the only row, leave `[]` in the file, or DSH will not start."
                )
        except GuardError as error:
            yield str(error)


def bundle_files() -> dict[str, bytes]:
    # package.json comes first: it marks the folder as ours, also if the copy is interrupted.
    paths = sorted(BUNDLE_DIR.iterdir(), key=lambda path: path.name != "package.json")
    return {path.name: path.read_bytes() for path in paths} | {"command.json": json.dumps(own_command()).encode()}


def _copy_bundle(folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    return any([_replace(folder / name, content) for name, content in bundle_files().items()])  # noqa: C419


def _list_bundle(profile: Profile, *, listed: bool) -> bool:
    manifest = profile.manifest()
    bundles = manifest["dsh"]["profile"]["bundles"]
    if (BUNDLE_NAME in bundles) == listed:
        return False
    bundles[:] = [name for name in bundles if name != BUNDLE_NAME] + [BUNDLE_NAME] * listed
    return _replace(profile.manifest_path, (json.dumps(manifest, indent=2, ensure_ascii=False) + "\n").encode())


def _replace(path: Path, content: bytes) -> bool:
    """Write atomically, through a link if `path` is one. Return whether anything changed."""
    path = path.resolve()
    if path.exists() and path.read_bytes() == content:
        return False
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    return True
