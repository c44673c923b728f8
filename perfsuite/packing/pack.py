"""The whole set of shards. None gets its final name until all are sound."""

import dataclasses
import hashlib
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from perfsuite.errors import PerfsuiteError
from perfsuite.packing import plan, records, shard_files
from perfsuite.packing.plan import Folders, Item, Sources
from perfsuite.packing.reading_code import reading_code
from perfsuite.packing.records import BadItemError, Options
from perfsuite.packing.shard_files import Outcome, Task
from perfsuite.readers import storage
from perfsuite.readers.parallel import Workers
from perfsuite.results import manifest
from perfsuite.results.finding import Finding, Tick
from perfsuite.results.manifest import Manifest, Packed, PackedShard

SHARD_BYTES = 2**27
MAX_SHARDS = 99_999
SAMPLED = 8
STAGING = ".perfsuite-pack"


@dataclass(frozen=True)
class Request:
    where: Folders
    out: str
    options: Options = Options()  # noqa: RUF009
    shards: int | None = None
    prefix: str = "data"
    seed: int = 0
    skip_bad: bool = False


def _shard_count(items: Sequence[Item], options: Options) -> int:
    """From how much a few items grow when they are encoded."""
    before, after = 1, 1
    for item in items[:: math.ceil(len(items) / SAMPLED)]:
        with suppress(BadItemError):
            if item.size < shard_files.LARGE_BYTES:
                after += len(records.serialise(item, records.load(item, options), options))
                before += item.size
    total = sum(item.size for item in items) * after / before
    return max(1, min(MAX_SHARDS, math.ceil(total / SHARD_BYTES)))


def _require_apart(request: Request) -> None:
    if not re.fullmatch(r"[^\W_][\w.-]{0,99}", request.prefix):
        raise PerfsuiteError(f"--prefix {request.prefix!r} is no plain name; use one such as train")
    if storage.kind(request.out) == "file":
        raise PerfsuiteError(f"{request.out} is a file; name a folder for the shards")
    for folder in request.where.given:
        if storage.is_within(request.out, folder):
            raise PerfsuiteError(f"{request.out} is within {folder}; name a folder outside it")


def _relative(folder: str | None, images: str) -> str | None:
    """So that the manifest still holds when the data set is moved."""
    if not folder or storage.is_url(folder) or storage.is_url(images):
        return folder
    return os.path.relpath(storage.identity(folder), storage.identity(images)).replace(os.sep, "/")


class _Packer:
    def __init__(self, request: Request, sources: Sources) -> None:
        self._request, self._sources = request, sources
        items = sources.items
        count = min(len(items), request.shards or _shard_count(items, request.options))
        self._dealt = plan.deal(items, count, request.seed)
        self._names = [f"{request.prefix}.tfrecord-{n:05}-of-{count:05}" for n in range(count)]
        facts = (
            request.options,
            request.seed,
            self._names,
            [(i.name, i.label, i.stamp) for i in items],
        )
        self._plan = hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
        self._staging = storage.join(request.out, STAGING)
        self._manifest = storage.join(request.out, manifest.NAME)

    def _staged(self, index: int) -> str:
        return storage.join(self._staging, self._plan, f"{index:05}")

    def _final(self, index: int) -> str:
        return storage.join(self._request.out, self._names[index])

    def _refusal(self, name: str) -> PerfsuiteError:
        return PerfsuiteError(
            f"{storage.join(self._request.out, name)} is not from this source with these options, "
            "and nothing is overwritten; name another folder, or remove the old set"
        )

    def finished_earlier(self) -> Manifest | None:
        if not storage.kind(self._manifest):
            return None
        with suppress(PerfsuiteError, OSError):
            found = manifest.parse(self._manifest, storage.read(self._manifest))
            if found.plan == self._plan and (self._request.skip_bad or not found.left_out):
                self._require_whole(found)
                storage.remove_folder(self._staging)
                return found
        raise self._refusal(manifest.NAME)

    def _require_whole(self, found: Manifest) -> None:
        for index, shard in enumerate(found.shards):
            if shard_files.sha256(self._final(index)) != shard.sha256:
                raise self._refusal(shard.name)

    def _published(self) -> dict[int, Outcome]:
        """The shards that an earlier run had already renamed. Any other shard here is foreign."""
        found = {}
        for name in sorted(
            n for n in storage.names_in(self._request.out) if re.match(r"[^.].*\.tfrecord", n)
        ):
            index = self._names.index(name) if name in self._names else None
            outcome = (
                None
                if index is None
                else shard_files.earlier_outcome(self._staged(index), self._final(index))
            )
            if index is None or not outcome:
                raise self._refusal(name)
            found[index] = outcome
        return found

    def build(self, workers: Workers, tick: Tick) -> list[Outcome]:
        outcomes = self._published()
        for name in storage.names_in(self._staging) - {self._plan}:
            storage.remove_folder(storage.join(self._staging, name))
        if not storage.is_url(self._staging):
            for draft in storage.local(self._staging).glob("*/.*.partial"):
                draft.unlink(missing_ok=True)
        due = [index for index in range(len(self._names)) if index not in outcomes]
        threads = workers.threads_for_each(len(due))
        tasks = (Task(self._dealt[n], self._request.options, self._staged(n), threads) for n in due)
        tick("shards", len(outcomes), len(self._names))
        for index, outcome in zip(due, workers.map(shard_files.build, tasks), strict=True):
            outcomes[index] = outcome
            tick("shards", len(outcomes), len(self._names))
        return [outcomes[index] for index in range(len(self._names))]

    def describe(self, outcomes: Sequence[Outcome], findings: Sequence[Finding]) -> Manifest:
        request, where = self._request, self._request.where
        forms = {form for one in outcomes for form in one.forms}
        sources = dict(sorted(item for one in outcomes for item in one.sources.items()))
        return Manifest(
            plan=self._plan,
            encoding=request.options.encoding,
            compression=request.options.compression,
            records=len(sources),
            classes=self._sources.classes,
            shards=[
                PackedShard(n, len(o.sources), o.size, o.sha256)
                for n, o in zip(self._names, outcomes, strict=True)
            ],
            psnr=min((one.psnr for one in outcomes if one.psnr), default=None),
            code=reading_code(
                (request.out, request.prefix), request.options, forms, metadata=bool(where.metadata)
            ),
            masks=_relative(where.masks, where.images),
            metadata=_relative(where.metadata, where.images),
            left_out=sorted(plan.left_out(where, findings)),
            sources=sources,
        )

    def publish(self, found: Manifest) -> None:
        """The manifest comes last, so a folder that has one is whole."""
        for index in range(len(self._names)):
            if not storage.kind(self._final(index)):
                storage.rename(self._staged(index), self._final(index))
        with shard_files.draft_of(
            staged := storage.join(self._staging, self._plan, "manifest")
        ) as draft:
            draft.write_text(manifest.dumps(found))
        storage.rename(staged, self._manifest)
        storage.remove_folder(self._staging)


def _pack(request: Request, workers: Workers, tick: Tick) -> Packed:
    _require_apart(request)
    tick("listing", 0, 0)
    sources = plan.find(request.where)
    findings = list(sources.findings)

    def is_blocked() -> bool:
        return not request.skip_bad and any(one.severity == "fault" for one in findings)

    if is_blocked() or not sources.items:
        return Packed(findings)
    packer = _Packer(request, sources)
    if not (found := packer.finished_earlier()):
        outcomes = packer.build(workers, tick)
        findings += sorted((f for one in outcomes for f in one.findings), key=lambda f: f.path)
        if is_blocked() or not any(one.sources for one in outcomes):
            return Packed(findings)
        packer.publish(found := packer.describe(outcomes, findings))
    left_out = [
        dataclasses.replace(one, severity="note", message=f"left out: {one.message}")
        if one.severity == "fault"
        else one
        for one in findings
    ]
    return Packed(left_out, found)


def pack(request: Request, workers: Workers, tick: Tick) -> Packed:
    try:
        return _pack(request, workers, tick)
    except OSError as error:
        raise PerfsuiteError(
            f"cannot write to {request.out}: {error.strerror or error}; make room or correct it, "
            "and run this again, which keeps the shards that were finished"
        ) from None
