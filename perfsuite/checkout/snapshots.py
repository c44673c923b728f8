"""The working tree as a commit that no branch holds, so that a saved run can be measured again."""

import tempfile
from pathlib import Path

from perfsuite.checkout import working_tree
from perfsuite.checkout.git import Repository

REFS = "refs/perfsuite/snapshots"

# Fixed, so the same source gives the same commit and no user name has to be set.
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "perfsuite"), ("EMAIL", "perfsuite"), ("DATE", "@0 +0000"))
}


def take(repository: Repository) -> str:
    """Return the commit, which a private ref keeps through rebases and `git gc`."""
    names = [*working_tree.source_files(repository), *working_tree.small_untracked_data(repository)]
    inner = {name: found for name in names if (found := working_tree.nested(repository, name))}
    paths = ((name, repository.root / name) for name in names)
    files = [name for name, path in paths if path.is_file() or path.is_symlink()]
    links = [f"160000 {take(found)}\t{name}" for name, found in inner.items()]
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        for options, lines in ((("--add", "--stdin"), files), (("--index-info",), links)):
            listed = "".join(f"{line}\0" for line in lines)
            repository.run("update-index", "-z", *options, stdin=listed, **index)
        tree = repository.run("write-tree", **index)
    parent = ["-p", head] if (head := repository.commit("HEAD")) else []
    message = ("--no-gpg-sign", "-m", "Source of a saved benchmark run")
    commit = repository.run("commit-tree", *parent, *message, tree, **_IDENTITY)
    repository.run("update-ref", f"{REFS}/{commit}", commit)
    return commit
