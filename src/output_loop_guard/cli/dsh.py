"""`loop-guard dsh`: install, uninstall, doctor, and the child that DSH starts."""

import argparse
from pathlib import Path

from ..errors import GuardError
from ..text import printable

_ACTIONS = {
    "install": "add the guard to DSH",
    "uninstall": "take the guard out of DSH",
    "doctor": "check that DSH is guarded",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The home is DSH_HOME, or else ~/.dsh."
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary, epilog=parser.epilog)
        action.add_argument("--profile", action="append", default=[], help="only this profile; may be repeated")
    actions.add_parser("child")


def run(args: argparse.Namespace) -> int:
    if args.action == "child":
        from ..hosts.dsh.child import serve

        return serve()
    from ..hosts.dsh.runtime import find_home

    print("DSH home:", printable(str(home := find_home())))
    if args.action == "doctor":
        return _doctor(home, args.profile)
    from ..hosts.dsh import install

    for line in getattr(install, args.action)(home, args.profile):
        print(printable(line))
    print("Restart DSH for this to take effect.")
    return 0


def _doctor(home: Path, names: list[str]) -> int:
    from ..hosts.dsh.doctor import examine
    from ..hosts.dsh.profile import select_profiles

    profiles = select_profiles(home, names)
    if not profiles:
        raise GuardError(f"{home} has no profile. Set DSH_HOME, or run `loop-guard dsh install`.")
    failed = False
    for profile in profiles:
        for check in examine(profile):
            print(printable(f"{'FAIL' if check.remedy else 'ok':4} {profile.name}: {check.what}"))
            if check.remedy:
                print(printable(f"     remedy: {check.remedy}"))
                failed = True
    return int(failed)
