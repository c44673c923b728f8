"""`perfsuite init`."""

import os
from pathlib import Path

from perfsuite.github import project_setup, scaffold
from perfsuite.report.text import printable


def init() -> None:
    """Write the settings, the workflows and an example benchmark. Nothing is overwritten."""
    for verb, path in scaffold.write(Path.cwd()):
        print(verb, printable(os.path.relpath(path)))
    print(
        f"\nThe workflow installs the project with `{project_setup.install_command(Path.cwd())}`; "
        "edit `install` if that is wrong.\nCommit these files, then require the check named "
        "`performance` in the branch's rules."
    )
