"""`check images`: a whole folder, and its masks."""

from collections.abc import Collection
from pathlib import Path

from perfsuite.checks import masks
from perfsuite.checks.image_decoding import check_image
from perfsuite.errors import PerfsuiteError
from perfsuite.readers import folders, image_formats
from perfsuite.readers.parallel import in_parallel
from perfsuite.results.finding import Finding, Inspection, Tick


def _images(folder: Path, findings: list[Finding], without: Path | None = None) -> list[str]:
    paths = folders.walk(folder, findings.append, without=without)
    if not (found := list(filter(image_formats.is_image, paths))):
        raise PerfsuiteError(f"{folder} holds no image that can be listed; check the path")
    return found


def check_images(
    folder: Path, mask_folder: Path | None, classes: Collection[int] | None, tick: Tick
) -> Inspection:
    if mask_folder and mask_folder.resolve() == folder.resolve():
        raise PerfsuiteError("the images and the masks are one folder; keep them in two")
    findings: list[Finding] = []
    paths = _images(folder, findings, mask_folder)
    mask_paths = _images(mask_folder, findings, folder) if mask_folder else []
    sizes = {}
    for checked in in_parallel(check_image, paths):
        findings += checked.findings
        sizes[checked.path] = checked.size
        tick("images", len(sizes), len(paths))
    if not any(sizes.values()):
        findings.append(Finding("empty", "no image in it can be read", str(folder)))
    if not mask_folder:
        return Inspection(findings, {"images": len(paths)})
    read = []
    for mask in in_parallel(masks.read_mask, mask_paths):
        read.append(mask)
        findings += mask.findings
        tick("masks", len(read), len(mask_paths))
    findings += masks.unmatched(sizes, folder, read, mask_folder)
    findings += masks.stray_ids(read, classes)
    return Inspection(findings, {"images": len(paths), "masks": len(read)})
