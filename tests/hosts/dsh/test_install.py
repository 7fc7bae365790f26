import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from dsh_support import with_title
from scripts import ANSWER, LOOPS

import output_loop_guard
from output_loop_guard.cli import main
from output_loop_guard.hosts.dsh import BUNDLE_DIR, BUNDLE_NAME
from output_loop_guard.testing import ScriptedModel

ROOT = Path(__file__).parents[3]
LOOP = LOOPS["reasoning"]
OVERRIDE = """# mine

- id: output-loop-guard
  name: dsh-output-loop-guard
  config:
    maxTripsPerTurn: !!js 0 + 1
""".replace("\n", "\r\n")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("profile", ["sdk", "sdk-minimal"])
def test_install_guards_a_fresh_home(dsh, profile):
    assert main(["dsh", "install"]) == 0
    with ScriptedModel([LOOP, ANSWER]) as model, dsh.sdk(model, guard=False, profile=profile) as harness:
        assert harness.run("Go.").final_response == "All done."


@pytest.mark.parametrize("layer", [".", "profiles/headless"])
def test_an_override_row_takes_effect(dsh, layer):
    main(["dsh", "install", "--profile", "headless"])
    (dsh.home / layer / "cordis.patch.yml").write_text(OVERRIDE, encoding="utf-8-sig")
    assert main(["dsh", "doctor"]) == 0
    with ScriptedModel(script := with_title(LOOP)) as model:
        assert dsh.headless(model).returncode == 1
    assert len(script.steps) == 2


def test_the_sdk_patch_on_top_of_an_install_guards_once(dsh):
    main(["dsh", "install", "--profile", "sdk"])
    with ScriptedModel([LOOP]) as model, dsh.sdk(model, max_trips_per_turn=1) as harness:
        assert harness.run("Go.").finish_reason == "error"
    assert len(model.requests) == 2


def test_install_is_idempotent_and_uninstall_undoes_it(dsh, capsys):
    dsh.command("--profile", "headless", "--dump-config")
    (dsh.home / "profiles/headless/cordis.patch.yml").write_text(OVERRIDE)
    before = files(dsh.home)
    main(["dsh", "install", "--profile", "headless"])
    installed = files(dsh.home)
    main(["dsh", "install", "--profile", "headless"])
    assert files(dsh.home) == installed != before
    assert "already installed" in capsys.readouterr().out
    assert main(["dsh", "uninstall"]) == main(["dsh", "uninstall"]) == 0
    assert files(dsh.home) == before
    assert "cordis.patch.yml still has your config row" in capsys.readouterr().out
    with ScriptedModel(with_title(ANSWER)) as model:
        assert dsh.headless(model).returncode == 0


@pytest.mark.parametrize("route", ["package", "row"])
def test_the_original_plugin_is_noticed_and_nothing_changes(dsh, route, capsys):
    dsh.command("--profile", "web", "--dump-config")
    profile = dsh.home / "profiles/web"
    if route == "package":
        (profile / "node_modules" / BUNDLE_NAME).mkdir(parents=True)
        (profile / "node_modules" / BUNDLE_NAME / "package.json").write_text(json.dumps({"name": BUNDLE_NAME}))
    else:
        (profile / "cordis.patch.yml").write_text("- insert:\n    - {id: output-loop-guard, name: ./guard/index.js}\n")
    before = files(dsh.home)
    assert main(["dsh", "install"]) == 2
    assert "To switch" in capsys.readouterr().err
    assert main(["dsh", "uninstall"]) == 0
    assert files(dsh.home) == before


@pytest.mark.parametrize(("name", "said"), [("../x", "not a profile's name"), ("unheard-of", "does not exist")])
def test_a_bad_profile_is_refused(dsh, name, said, capsys):
    assert main(["dsh", "install", "--profile", name]) == 2
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "content", "said"),
    [
        ("package.json", '{"dsh": {"profile": {"bundles": ["@deepseek-ai/dsh-base"]}}}', "not composed"),
        ("cordis.patch.yml", "# nothing\n", "must hold `[]`"),
        ("cordis.patch.yml", "- {id: output-loop-guard, config: {dryRun: 3}}", "dryRun must be"),
        ("cordis.patch.yml", "- {id: output-loop-guard, name: other, config: {}}", "skips your override"),
        ("cordis.patch.yml", "- {id: output-loop-guard, disabled: true}", "switched off"),
        ("cordis.patch.yml", "- {id: output-loop-guard, config: {minPeriodRepeats: 9999}}", "does not trip"),
        (f"node_modules/{BUNDLE_NAME}/command.json", '["gone-python"]', "does not answer"),
        (f"node_modules/{BUNDLE_NAME}/index.js", "", "damaged"),
    ],
)
def test_doctor_names_the_fault_and_its_remedy(dsh, path, content, said, capsys, journal_path):
    main(["dsh", "install", "--profile", "sdk"])
    (dsh.home / "profiles/sdk" / path).write_text(content)
    assert main(["dsh", "doctor"]) == 1
    out = capsys.readouterr().out
    assert said in out
    assert "remedy:" in out
    assert not journal_path.exists()


@pytest.mark.parametrize(
    ("path", "content", "status", "said"),
    [
        ("cordis.patch.yml", "[]", 0, "a test loop trips"),
        ("cordis.patch.yml", "- {id: output-loop-guard, config: {command: gone-python}}", 1, "does not answer"),
        ("cordis.patch.yml", "- {id: output-loop-guard, disabled: true}", 1, "switched off"),
        ("package.json", '{"dsh": {"profile": {"bundles": []}}}', 1, "not composed"),
    ],
)
def test_doctor_checks_the_child_with_no_dsh_to_ask(dsh, path, content, status, said, capsys, monkeypatch):
    profile = dsh.home / "profiles/desktop"
    profile.mkdir(parents=True)
    (profile / "package.json").write_text('{"dsh": {"profile": {"bundles": []}}}')
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "deepseek_harness_runtime", None)
    main(["dsh", "install"])
    (profile / path).write_text(content)
    assert main(["dsh", "doctor"]) == status
    assert said in capsys.readouterr().out


@pytest.mark.skipif(not (shutil.which("pnpm") and shutil.which("git")), reason="needs pnpm and git")
@pytest.mark.parametrize("route", ["tarball", "git"])
def test_dsh_plugin_add(dsh, route, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(BUNDLE_DIR, source / BUNDLE_DIR.relative_to(BUNDLE_DIR.parents[4]))
    shutil.copy(ROOT / "package.json", source)
    if route == "git":
        for step in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.test", "commit", "-mt"]):
            subprocess.run(["git", *step], cwd=source, check=True, capture_output=True)
        spec = "git+" + source.as_uri()
    else:
        subprocess.run(["pnpm", "pack"], cwd=source, check=True, capture_output=True)
        spec = str(next(source.glob("*.tgz")))
    added = dsh.command("plugin", "--profile", "headless", "add", "--offline", spec)
    assert added.returncode == 0, added.stdout + added.stderr
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with ScriptedModel(with_title(LOOP, ANSWER)) as model:
        assert dsh.headless(model, PATH=path).stdout.strip() == "All done."
    before = files(dsh.home / "profiles/headless")
    assert main(["dsh", "install", "--profile", "headless"]) == 0
    assert files(dsh.home / "profiles/headless") == before


def test_the_manifests_agree():
    published, copied = (json.loads((folder / "package.json").read_text()) for folder in (ROOT, BUNDLE_DIR))
    for key in ("name", "version", "loopGuardShim"):
        assert published[key] == copied[key]
    assert published["version"] == output_loop_guard.__version__


def test_demo(capsys):
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    assert all(label in out for label in ("STREAM", "CUT", "NOTICE", "ANSWER"))
