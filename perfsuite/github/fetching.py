"""The step that fetches what actions/checkout leaves out: base's LFS files and submodules."""

import base64
from collections.abc import Sequence
from pathlib import Path

from perfsuite.checkout import lfs, working_tree
from perfsuite.checkout.git import Repository
from perfsuite.errors import PerfsuiteError
from perfsuite.github import job, measuring
from perfsuite.report import annotations


def _credentials() -> dict[str, str]:
    """As variables, so that the token is in no file when the project's code runs."""
    server = job.variable("GITHUB_SERVER_URL")
    secret = base64.b64encode(f"x-access-token:{job.variable('PERFSUITE_TOKEN')}".encode()).decode()
    settings = {
        f"http.{server}/.extraheader": f"AUTHORIZATION: basic {secret}",
        f"url.{server}/.insteadOf": f"git@{server.partition('://')[2]}:",
    }
    variables = {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_TERMINAL_PROMPT": "0"}
    for number, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _fetch(repository: Repository, commits: Sequence[str], variables: dict[str, str]) -> None:
    """Only what the checkout has is fetched for the other commits, so both sides are alike."""
    names = lfs.tracked(repository)
    if not all(lfs.is_pointer(repository.root / name) for name in names):
        repository.run("lfs", "fetch", "origin", *commits, **variables)
    pins = [repository.submodules(commit) for commit in commits]
    for name in {name for one in pins for name in one}:
        if inner := working_tree.nested(repository, name):
            wanted = sorted({one[name] for one in pins if name in one})
            if missing := [commit for commit in wanted if not inner.commit(commit)]:
                inner.run(
                    "fetch", "--depth=1", "--no-recurse-submodules", "origin", *missing, **variables
                )
            _fetch(inner, wanted, variables)


def fetch() -> int:
    """A failure is only a warning: the gate refuses if a side then lacks something."""
    try:
        repository = Repository.around(Path.cwd())
        _fetch(repository, [repository.resolve(measuring.base())], _credentials())
    except PerfsuiteError as error:
        print(annotations.command("warning", [f"Base was not fetched: {error}"], title="perfsuite"))
    return 0
