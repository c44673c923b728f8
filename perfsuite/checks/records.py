"""Whether TFRecord shards are whole, alike, and compressed as their reader believes."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from perfsuite.checks import examples
from perfsuite.checks.examples import Contents
from perfsuite.errors import PerfsuiteError
from perfsuite.readers import folders, tfrecord_framing
from perfsuite.readers.parallel import in_parallel
from perfsuite.results.finding import Finding, Inspection, Tick
from perfsuite.worker.environment import cores


def expand(path: Path) -> list[Path]:
    """A quoted pattern stands for its matches, as it does for tf.data."""
    found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
    if not (found := [one for one in found if one.is_file() or one.is_dir()]):
        raise PerfsuiteError(f"{path} is no file or folder; check the path")
    return found


def _shards(paths: Sequence[Path], note: folders.Note) -> list[str]:
    found: list[str] = []
    for path in (one for pattern in paths for one in expand(pattern)):
        inner = (
            list(filter(tfrecord_framing.is_shard, folders.walk(path, note)))
            if path.is_dir()
            else []
        )
        if path.is_dir() and not inner:
            raise PerfsuiteError(f"{path} holds no TFRecord file; check the path")
        found += inner or [str(path)]
    return list({os.path.realpath(path): path for path in found}.values())


def _missing_shards(paths: Sequence[str]) -> Iterator[Finding]:
    sets: dict[tuple[Path, str, int, str, str], set[int]] = defaultdict(set)
    for path in map(Path, paths):
        if name := tfrecord_framing.SHARD_NAME.fullmatch(path.name):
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
    findings += [*examples.differing_schemas(shards), *examples.undecodable(shards)]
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


def check_shard(path: Path, *, compression: str, expected: int) -> list[Finding]:
    """`expected` is required because a shard cut between two records reads as complete."""

    def fault(kind: str, message: str) -> list[Finding]:
        return [Finding(kind, message, str(path))]

    if not path.is_file():
        return fault("missing", "no such file; check the path")
    if compression not in (known := ("", "GZIP", "ZLIB")):
        message = f"TensorFlow reads {compression!r} as uncompressed; use one of {known}"
        return fault("compression", message)
    damage: list[Finding] = []
    shard = tfrecord_framing.Shard(str(path), damage.append)
    count = sum(1 for _ in shard)
    if count and shard.compression != compression:
        return fault("compression", f"read it with {shard.compression!r}, not {compression!r}")
    if damage:
        return fault("damaged", damage[0].message)
    if count != expected:
        return fault("count", f"holds {count} records, not {expected}; copy or write it again")
    return []
