"""`pack` makes DICOM files into images and ordered volumes, with their keypoints."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from pydicom import Dataset, uid

from perfsuite.data.packing import metadata
from perfsuite.data.readers.bad_images import BadImageError

SQUARE = np.pad(np.ones((4, 4), "u2"), ((0, 8), (0, 12)))


def scan(path, pixels, photometric="MONOCHROME2", bits=16, **fields):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    data = Dataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.CTImageStorage, uid.generate_uid()
    data.set_pixel_data(pixels, photometric, bits)
    data.update(fields)
    data.save_as(path, enforce_file_format=True)


def series(folder, number, depths=(5, -5, 0, 2.5, -2.5)):
    for name, depth in enumerate(depths):
        fields = {
            "ImagePositionPatient": [0, 0, depth],
            "PixelSpacing": [0.5, 0.7],
            "RescaleIntercept": 2 * depth,
        }
        scan(
            f"{folder}/{number}-{name}",
            np.full((4, 6), 100, "i2"),
            SeriesInstanceUID=f"1.{number}",
            **fields,
        )


def test_monochrome1_is_inverted(pack, column):
    pixels = 4000 * SQUARE
    scan("i/a.dcm", pixels, bits=12), scan("i/b.dcm", 4095 - pixels, "MONOCHROME1", 12)

    assert list(column(pack(), "image").values()) == [pixels[None, ..., None].tolist()] * 2


def test_what_names_the_patient_is_packed_only_on_request(pack):
    (
        scan("i/a.dcm", SQUARE, BurnedInAnnotation="YES"),
        scan("i/b.dcm", SQUARE),
    )
    Path("i/a.json").write_text('{"PatientPosition": "HFS", "PatientName": ""}')
    Path("i/b.json").write_text('{"study": [{"patient_name": "Kim"}]}')

    refusal = pack("--metadata", "i")

    assert ("i/a.dcm" in refusal, "'patient_name'" in refusal, "Kim" in refusal) == (
        True,
        True,
        False,
    )
    assert len(pack("--metadata", "i", "--patient-details")["rows"]) == 2


@pytest.mark.parametrize(
    ("place", "words"), [("i/{}/points.json", ()), ("j/{}.json", ("--metadata", "j"))]
)
def test_a_series_is_one_volume_in_order_with_its_spacing_and_keypoints(pack, place, words):
    Path("j").mkdir()
    for number, points in enumerate(([[1, 2, 3]], {"nose": {"x": 1, "y": 2, "z": 3}})):
        series(f"i/case{number}", number)
        Path(place.format(f"case{number}")).write_text(json.dumps({"keypoints": points}))

    found = pack(*words)

    assert sorted(found["rows"]) == ["case0", "case1"]
    for row in found["rows"].values():
        assert (row["image"].shape, row["image"][:, 0, 0, 0].tolist()) == (
            (5, 4, 6, 1),
            [90, 95, 100, 105, 110],
        )
        assert (row["spacing"].tolist(), row["keypoints"].tolist()) == (
            pytest.approx([2.5, 0.5, 0.7]),
            [[1, 2, 3]],
        )
    assert [part.shape for part in next(iter(found["batches"]))] == [(1, 5, 4, 6, 1), (1, 1, 3)]


@pytest.mark.parametrize(
    ("document", "points"),
    [
        ({"spacing": [1, 1, 2], "origin": [0, 0, 0]}, None),
        ({"tail": [4, 5, 6], "head": [1, 2, 3]}, [1, 2, 3, 4, 5, 6]),
        ({"points": [{"x": 1, "y": 2, "slice": 3}]}, [1, 2, 3]),
    ],
)
def test_keypoints_as_people_write_them(document, points):
    found = metadata.features(json.dumps(document).encode(), patient_details=False, is_dicom=True)

    assert found.get("keypoints") == points


@pytest.mark.parametrize("points", ["[1, 2, 3, 4, 5, 6]", "[[null, 1, 2]]"])
def test_keypoints_that_are_unclear_are_refused(points):
    with pytest.raises(BadImageError, match="two or three numbers"):
        metadata.features(
            f'{{"keypoints": {points}}}'.encode(), patient_details=False, is_dicom=True
        )


def test_two_series_in_a_folder_and_one_that_lacks_a_slice(pack):
    series("i", 1), series("i", 2, (0, 1))
    whole = pack()["rows"]
    Path("i/1-2").unlink()

    assert sorted(len(row["image"]) for row in whole.values()) == [2, 5]
    assert "some may be missing" in pack()
    assert len(pack("--slices")["rows"]) == 6


def item(**fields):
    (found := Dataset()).update(fields)
    return [found]


def at(depth, *, y=0, **content):
    """The functional groups of a frame, whose intercept is its depth."""
    return {
        "PlanePositionSequence": item(ImagePositionPatient=[0, y, depth]),
        "PixelValueTransformationSequence": item(RescaleIntercept=depth, RescaleSlope=1),
        "FrameContentSequence": item(**content),
    }


def multi_frame(path, values, groups=(), **fields):
    """Each frame is filled with its value."""
    if groups:
        measures = item(PixelSpacing=[0.5, 0.7], SliceThickness=9)
        fields["SharedFunctionalGroupsSequence"] = item(PixelMeasuresSequence=measures)
        fields["PerFrameFunctionalGroupsSequence"] = [item(**own)[0] for own in groups]
    pixels = np.multiply.outer(values, np.ones((4, 6))).astype("u2")
    scan(path, pixels.squeeze(), SOPClassUID=uid.EnhancedCTImageStorage, **fields)


def by_frame(row, key="image"):
    return row[key].reshape(-1, 24)[:, 0].tolist()


SHUFFLED = [at(4), at(0), at(2)]


@pytest.mark.parametrize("words", [(), ("--slices",)])
def test_the_frames_of_one_file_are_put_in_order_with_their_rescaling(pack, words):
    multi_frame("i/a.dcm", [30, 10, 20], SHUFFLED)

    found = pack(*words)

    assert by_frame(row := found["rows"]["a.dcm"]) == [10, 22, 34]
    assert row["spacing"].tolist() == pytest.approx([2, 0.5, 0.7])
    assert found["sources"]["a.dcm"]["frame_order"] == "1 2 0"


def contents(name, values):
    return [{"FrameContentSequence": item(**{name: value})} for value in values]


@pytest.mark.parametrize(
    ("groups", "fields", "frames", "gap"),
    [
        ((), {"GridFrameOffsetVector": [0, -3, -6]}, [3, 2, 1], 3),
        ((), {"SliceLocationVector": [5, 1, 3]}, [2, 3, 1], 2),
        ((), {"SliceVector": [1, 2, 3], "SpacingBetweenSlices": -4}, [3, 2, 1], 4),
        ((), {"SpacingBetweenSlices": 4, "ImagePositionPatient": [0, 0, 0]}, [1, 2, 3], 4),
        ((), {"SliceThickness": 5}, [1, 2, 3], 0),
        ((), {"FrameTime": 40, "SpacingBetweenSlices": 4, "SliceLocation": 1}, [1, 2, 3], 0),
        ([at(0, TemporalPositionIndex=time) for time in (3, 1, 2)], {}, [2, 3, 1], 0),
        (contents("InStackPositionNumber", (3, 1, 2)), {}, [2, 3, 1], 0),
        (contents("DimensionIndexValues", ([2, 1], [1, 1], [1, 2])), {}, [2, 3, 1], 0),
    ],
    ids=["dose", "capture", "nuclear", "bare", "thick", "cine", "timed", "numbered", "indexed"],
)
def test_each_kind_of_multi_frame_file_has_its_order_and_spacing(pack, groups, fields, frames, gap):
    multi_frame("i/a.dcm", [1, 2, 3], groups, **fields)

    row = pack()["rows"]["a.dcm"]

    assert (by_frame(row), row["spacing"][0]) == (frames, gap)


@pytest.mark.parametrize("cuts", [(0, 3, 5), (0, 1, 2, 3, 4, 5)], ids=["concatenation", "slices"])
def test_an_enhanced_volume_in_several_files_is_one_record(pack, save, cuts):
    depths = [4, 0, 8, 6, 2]
    for start, end in itertools.pairwise(cuts):
        fields = {"ConcatenationUID": "1.2", "ConcatenationFrameOffsetNumber": start}
        fields = {"SeriesInstanceUID": "1.1", **(fields if len(cuts) == 3 else {})}
        multi_frame(f"i/a/{start}.dcm", depths[start:end], map(at, depths[start:end]), **fields)
        save(f"m/a/{start}.png", np.repeat(depths[start:end], 24).reshape(-1, 6).astype("u1"))

    row = pack("--masks", "m")["rows"]["a"]

    assert (by_frame(row), by_frame(row, "target")) == ([0, 4, 8, 12, 16], [0, 2, 4, 6, 8])


def with_group(groups, sequence, **fields):
    return groups | {sequence: item(**fields)}


NO_VOLUMES = {
    "several stacks": [at(depth, StackID=str(depth // 4)) for depth in (0, 2, 4, 6)],
    "several points in time": [at(n % 2, TemporalPositionIndex=1 + n // 2) for n in range(4)],
    "several echoes": [with_group(at(0), "MREchoSequence", EffectiveEchoTime=t) for t in (5, 9)],
    "lie at one position": [at(0), at(2), at(2)],
    "some may be missing": [at(0), at(2), at(6)],
    "have no position": [at(0), at(2), {}],
    "size or direction": [
        at(0),
        with_group(at(2), "PlaneOrientationSequence", ImageOrientationPatient=[0, 1, 0, 0, 0, 1]),
    ],
    "PixelSpacing": [at(0), with_group(at(2), "PixelMeasuresSequence", PixelSpacing=[1, 1])],
    "tilted gantry": [at(depth, y=depth / 4) for depth in (0, 2, 4)],
}


@pytest.mark.parametrize(("words", "groups"), NO_VOLUMES.items(), ids=NO_VOLUMES)
def test_frames_that_are_no_volume_are_a_fault(pack, unwrapped, words, groups):
    multi_frame("i/a.dcm", range(len(groups)), groups)

    assert words in unwrapped(pack())
    row = pack("--slices")["rows"]["a.dcm"]
    assert (len(row["image"]), row["spacing"][0]) == (len(groups), 0)


TILTED = [1, 0, 0, 0, 0.966, -0.259]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (lambda n: {"ImagePositionPatient": [0, 0, n], "ImageOrientationPatient": TILTED}, "by 15"),
        (lambda n: {"SliceLocation": n, "GantryDetectorTilt": -20}, "sheared by 20 degrees"),
        (
            lambda n: {"SliceLocation": n, "PixelSpacing": [0.5, 0.5 + n // 2 / 10]},
            "PixelSpacing (0.5x0.5 and 0.5x0.6 mm); resample",
        ),
    ],
    ids=["positions", "stated_tilt", "pixel_spacing"],
)
def test_a_series_that_is_not_on_one_grid_is_a_fault(pack, unwrapped, fields, words):
    for number in range(3):
        scan(f"i/{number}.dcm", SQUARE, SeriesInstanceUID="1.1", **fields(number))

    assert words in unwrapped(pack())
    assert len(pack("--slices")["rows"]) == 3


def test_an_oblique_series_with_rounded_numbers_is_a_volume(pack):
    for number in range(4):
        fields = {
            "ImagePositionPatient": [-90, round(2.59 * number, 1), round(9.66 * number, 1)],
            "ImageOrientationPatient": TILTED,
            "GantryDetectorTilt": 15,
            "PixelSpacing": [0.488281 if number else 0.488] * 2,
        }
        scan(f"i/{number}.dcm", SQUARE, SeriesInstanceUID="1.1", **fields)

    assert pack()["rows"]["0.dcm"]["spacing"][0] == pytest.approx(10, abs=0.1)


def test_a_slices_thickness_is_no_spacing(pack, column):
    scan("i/a.dcm", SQUARE, SliceThickness=5, PixelSpacing=[1, 2])

    assert column(pack(), "spacing") == {"a.dcm": [0, 1, 2]}


@pytest.mark.parametrize("option", ["--masks", "--targets"])
def test_masks_and_targets_stay_on_their_frames(pack, option):
    for name in ("own_order", "no_positions"):
        multi_frame(f"i/{name}.dcm", [30, 10, 20], SHUFFLED)
    places = [{"PlanePositionSequence": at(depth)["PlanePositionSequence"]} for depth in (2, 4, 0)]
    multi_frame("m/own_order.dcm", [2, 3, 1], places)
    multi_frame("m/no_positions.dcm", [3, 1, 2])

    rows = pack(option, "m")["rows"].values()

    assert [by_frame(row) + by_frame(row, "target") for row in rows] == [[10, 22, 34, 1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("option", "values", "groups", "words"),
    [
        ("--masks", [1, 2, 3], [at(2), at(4), at(6)], "do not lie where"),
        ("--targets", [1, 2, 3, 4, 5, 6], (), "a position for each"),
    ],
)
def test_a_mask_or_target_that_cannot_be_matched_is_a_fault(
    pack, unwrapped, option, values, groups, words
):
    multi_frame("i/a.dcm", [30, 10, 20], SHUFFLED), multi_frame("m/a.dcm", values, groups)

    assert words in unwrapped(pack(option, "m"))


def test_points_cannot_name_a_frame_that_was_moved(pack, unwrapped):
    multi_frame("i/a.dcm", [30, 10, 20], SHUFFLED)
    Path("i/a.json").write_text('{"points": [{"x": 1, "y": 2, "frame": 0}]}')

    assert "not stored in order" in unwrapped(pack("--metadata", "i"))


def test_shards_whose_frames_are_in_stored_order_are_found_out(pack, unwrapped, cli):
    multi_frame("i/a.dcm", [30, 10, 20], SHUFFLED)
    pack()
    earlier = json.loads(Path("out/manifest.json").read_text())
    earlier["sources"]["a.dcm"].pop("frame_order", None)
    Path("out/manifest.json").write_text(json.dumps(earlier))

    code, printed = cli("check", "records", "out", "--source", "i")

    assert (code, "packed out of order" in unwrapped(printed)) == (1, True)
