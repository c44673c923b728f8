"""`check records`: a set of shards, whole and alike."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from perfsuite.checks import record_contents
from perfsuite.checks.record_contents import Contents
from perfsuite.errors import PerfsuiteError
from perfsuite.results.finding import Finding, Inspection, Tick
from perfsuite.worker.environment import cores
from perfsuite.workloads import folders, tfrecords
from perfsuite.workloads.threads import in_parallel


def expand(path: Path) -> list[Path]:
    """A quoted pattern stands for its matches, as it does for tf.data."""
    found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
    if not (found := [one for one in found if one.is_file() or one.is_dir()]):
        raise PerfsuiteError(f"{path} is no file or folder; check the path")
    return found


def _shards(paths: Sequence[Path], note: folders.Note) -> list[str]:
    found: list[str] = []
    for path in (one for pattern in paths for one in expand(pattern)):
        inner = list(filter(tfrecords.is_shard, folders.walk(path, note))) if path.is_dir() else []
        if path.is_dir() and not inner:
            raise PerfsuiteError(f"{path} holds no TFRecord file; check the path")
        found += inner or [str(path)]
    return list({os.path.realpath(path): path for path in found}.values())


def _missing_shards(paths: Sequence[str]) -> Iterator[Finding]:
    sets: dict[tuple[Path, str, int, str, str], set[int]] = defaultdict(set)
    for path in map(Path, paths):
        if name := tfrecords.SHARD_NAME.fullmatch(path.name):
            sets[path.parent, name[1], len(name[2]), name[3], name[4]].add(int(name[2]))
    for (folder, start, width, total, end), present in sets.items():
        first = int(0 not in present and int(total) in present)
        names = (f"{start}{n:0{width}}-of-{total}{end}" for n in range(first, first + int(total)))
        beside = {one.name for one in folder.glob("*-[oO][fF]-*")}
        if missing := [name for name in names if name not in beside]:
            message = f"{len(missing)} of {int(total)} shards are missing, this first; copy them"
            yield Finding("missing_shard", message, str(folder / missing[0]))


def _sets(shards: Sequence[Contents]) -> Iterator[Finding]:
    usual = [one.shard.compression for one in shards if one.shard.count]
    commonest = max(sorted(set(usual)), key=usual.count, default="")
    for shard, findings in ((one.shard, one.findings) for one in shards):
        if not shard.count and not findings:
            yield Finding("empty", "it holds no record; write it again, or remove it", shard.path)
        elif shard.count and shard.compression != commonest:
            message = f"read it with {shard.compression!r}, and most others with {commonest!r}"
            yield Finding("compression", message, shard.path, "note")
        elif shard.count and shard.path.lower().endswith(".gz") and shard.compression != "GZIP":
            message = f"despite its name, read it with {shard.compression!r}"
            yield Finding("compression", message, shard.path, "note")


def check_records(
    given: Sequence[Path], expect: int | None, tick: Tick, *, decode: bool
) -> Inspection:
    findings: list[Finding] = []
    paths = _shards(given, findings.append)
    threads = cores() // len(paths) if decode else 1
    shards = []
    tick("shards", 0, len(paths))
    for one in in_parallel(lambda path: Contents(path).read(decode=decode, threads=threads), paths):
        shards.append(one)
        findings += one.findings
        tick("shards", len(shards), len(paths))
    total = sum(one.shard.count for one in shards)
    findings += [*_missing_shards(paths), *_sets(shards)]
    findings += [*record_contents.differing_schemas(shards), *record_contents.undecodable(shards)]
    if expect is not None and total != expect:
        message = f"there are {total} records, not {expect}; a shard is missing, extra or cut short"
        findings.append(Finding("count", message, str(given[0])))
    files = [
        {"path": s.path, "compression": s.compression or "none", "records": s.count}
        for s in (one.shard for one in shards)
    ]
    counts = {"shards": len(shards), "records": total}
    images = sum(one.images.total() for one in shards)
    return Inspection(findings, counts | ({"images": images} if decode else {}), files)
