"""What the printed code yields is what a person who looks at the files would expect."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image, ImageOps

from perfsuite import testing
from perfsuite.data.packing import classes


def box(value=1, place=np.s_[:4, :4], size=(12, 16)):
    (ids := np.zeros(size, "u1"))[place] = value
    return ids


@pytest.mark.parametrize(
    ("names", "places"),
    [
        ("Training/a/1 Testing/b/1", "Training:a Testing:b"),
        ("set/train/a/1 set/val/a/1", "train:a val:a"),
        (
            "seg_train/seg_train/a/1 seg_test/seg_test/a/1 seg_pred/seg_pred/1",
            "seg_train:a seg_test:a seg_pred:",
        ),
        ("a/train/1 a/test/1 b/train/1", "train:a test:a train:b"),
        ("train/images/1 val2017/images/1", "train: val2017:"),
        (
            "train_dir/data/a/1 train_dir/data/b/1 val_dir/data/a/1",
            "train_dir:a train_dir:b val_dir:a",
        ),
        ("train/a/1 train/b/1 unlabeled/1", "train:a train:b unlabeled:"),
        ("bus/1 train/1 truck/1", ":bus :train :truck"),
        ("pets/cat/1 pets/dog/x/1", ":cat :dog"),
    ],
)
def test_splits_and_classes_by_their_folders(names, places):
    found = classes.by_folder(names.split()).values()

    assert [f"{place.split}:{place.name}" for place in found] == places.split()


def test_each_split_has_its_shards_and_all_share_one_class_list(pack, save, column):
    for name in ("Training/ant", "Training/bee", "Training/wasp", "val/Wasp", "test"):
        save(f"i/{name}/1.png")

    found = pack()

    assert (found["classes"], found["splits"]) == (
        ["Wasp", "ant", "bee"],
        {"Training": 3, "val": 1, "test": 1},
    )
    labels = column(found, "label")
    assert (labels["val/Wasp/1.png"], labels["test/1.png"]) == (labels["Training/wasp/1.png"], -1)
    assert sum(1 for _ in found["dataset"]) == 3
    testing.assert_disjoint(*found["datasets"].values())
    testing.assert_disjoint(found["batches"], found["datasets"]["val"])
    shutil.copy("i/Training/ant/1.png", "i/val/Wasp/2.png")
    with pytest.raises(AssertionError, match="1 of 2"):
        testing.assert_disjoint((found := pack())["batches"], found["datasets"]["val"])


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("0 2 10 other", [0, 2, 10, 11]),
        ("-1 0 1", [-1, 0, 1]),
        ("a A b", [1, 0, 2]),
        ("7 x y", [0, 1, 2]),
    ],
)
def test_numbers_stay_beside_an_odd_name(names, labels):
    assert list(map(classes.Numbering(names.split()).label, names.split())) == labels


def test_splits_at_two_depths_are_refused(pack, save):
    for folder in ("train/a", "test/a", "copy/train/a", "copy/test/a"):
        save(f"i/{folder}/1.png")

    assert "lie where the classes do" in pack()


def test_numbered_folders_keep_their_numbers(pack, save, column):
    for number in (1, 2, 10):
        save(f"i/{number}/a.png")

    found = pack()

    assert column(found, "label") == {"1/a.png": 1, "2/a.png": 2, "10/a.png": 10}
    assert found["classes"][10] == "10"


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_every_turn_is_applied_as_a_viewer_does(pack, save, column, suffix):
    shown = {}
    for turn in range(1, 9):
        save(f"i/{turn}.{suffix}", turn=turn)
        with Image.open(f"i/{turn}.{suffix}") as picture:
            shown[f"{turn}.{suffix}"] = np.asarray(ImageOps.exif_transpose(picture)).tolist()

    assert column(pack(), "image") == shown


def test_a_16_bit_tiff_is_turned_once(pack, save):
    pixels = save("i/a.tif", np.arange(12, dtype="u2").reshape(3, 4) * 5000, turn=6)

    assert np.array_equal(pack()["rows"]["a.tif"]["image"][..., 0], np.rot90(pixels, -1))


def test_a_mask_lies_on_its_object_whether_it_was_drawn_upright_or_as_stored(pack, save):
    for name in ("upright", "stored"):
        save(f"i/{name}.jpg", box(255), turn=6)
    save("m/upright.png", np.rot90(box(), -1))
    save("m/stored.png", box())

    for row in pack("--masks", "m")["rows"].values():
        assert row["image"][row["target"] > 0].min() > 200


@pytest.mark.parametrize("option", ["--masks", "--targets"])
def test_a_mask_that_fits_a_turned_photo_both_ways_needs_the_users_word(pack, save, option):
    save("i/a.png", box(255), turn=3), save("m/a.png", box(255))

    stored, upright = (
        pack(option, "m", "--drawn-on", way)["rows"]["a.png"] for way in ("stored", "upright")
    )

    assert "--drawn-on" in pack(option, "m")
    assert np.array_equal(stored["image"], stored["target"])
    assert np.array_equal(upright["target"][..., 0], box(255))


RED, GREEN, BLACK = [128, 0, 0], [0, 128, 0], [0, 0, 0]


@pytest.mark.parametrize(
    ("masks", "ids"),
    [
        ([(1, BLACK + RED + GREEN), (2, BLACK + RED + GREEN)], [1, 2]),
        ([(1, BLACK + RED + GREEN), (1, BLACK + GREEN + RED)], [2, 1]),
        ([(1, BLACK + RED), (2, BLACK + GREEN + RED)], [1, 1]),
        ([(1, None), (255, None)], [1, 1]),
        ([(255, None), (1, [0, 0, 0, 255, 255, 255])], [255, 255]),
        ([([1, 1, 255, 255], None), (255, None)], [255, 255]),
    ],
    ids=["one_palette", "swapped", "renumbered", "1_and_255", "optimised_grey", "255_is_void"],
)
def test_a_class_has_one_id_in_every_mask(pack, save, masks, ids):
    for number, (value, palette) in enumerate(masks):
        save(f"i/{number}.png"), save(f"m/{number}.png", box(value), palette)

    rows = pack("--masks", "m")["rows"]

    assert [rows[name]["target"].max() for name in sorted(rows)] == ids


@pytest.mark.parametrize(
    ("masks", "words"),
    [
        ([None], "no classes"),
        ([box(255) + box(np.arange(16) * 9, np.s_[5])], "only along edges"),
        ([box(1), box(255), box([254, 254, 255, 255])], "yet another value"),
    ],
)
def test_masks_whose_values_are_no_classes_are_refused(pack, save, masks, words):
    for number, mask in enumerate(masks):
        save(f"i/{number}.png"), save(f"m/{number}.png", mask)

    assert words in pack("--masks", "m")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.png", "{}_mask.png"),
        ("{}.jpg", "{}.png"),
        ("train/images/{}.png", "train/masks/{}.png"),
        ("train/{}.png", "trainannot/{}.png"),
    ],
)
def test_masks_beside_their_images(pack, save, image, mask):
    for number in (1, 2):
        save("i/" + image.format(number)), save("i/" + mask.format(number), box(number))

    rows = pack("--masks", "i")["rows"]

    assert {name: row["target"].max() for name, row in rows.items()} == {
        image.format(n): n for n in (1, 2)
    }
    assert "jpg" in image or "--masks i" in pack()


def test_a_second_mask_is_merged_unless_it_contradicts_the_first(pack, save):
    (
        save("i/a (1).png"),
        save("i/a (1)_mask.png", box()),
        save("i/a (1)_mask_1.png", box(2, np.s_[-2:])),
    )
    merged = pack("--masks", "i")["rows"]["a (1).png"]["target"][..., 0]
    save("i/a (1)_mask_1.png", box(2))

    assert np.array_equal(merged, box() + box(2, np.s_[-2:]))
    assert "overlaps" in pack("--masks", "i")


def test_files_keep_their_own_bytes(pack, save):
    for suffix in ("jpg", "png", "bmp"):
        save(f"i/a.{suffix}")

    pack()

    stored = next(Path("out").glob("*.tfrecord*")).read_bytes()
    assert all(path.read_bytes() in stored for path in Path("i").iterdir())


@pytest.mark.parametrize(
    ("image", "target", "listed"),
    [
        ("i/{}x2.png", "t/{}.png", False),
        ("i/in_{}.png", "t/z{}.png", True),
        ("i/in_{}.png", "i/z{}.png", True),
    ],
)
def test_targets_are_images_of_their_own_size(pack, save, column, image, target, listed):
    wanted, lines = {}, ["img_id,input_img,label_img"]
    for number in range(3):
        large = save(image.format(number)).repeat(2, 0).repeat(2, 1)
        wanted[image.format(number)[2:]] = save(target.format(number), large).tolist()
        lines.append(f"{number},{image.format(number)[2:]},{target.format(number)[2:]}")
    Path("list").write_text("\n".join(lines))

    found = pack("--targets", target[0], *("--labels", "list") * listed)

    assert (column(found, "target"), set(column(found, "label").values())) == (wanted, {-1})


@pytest.mark.parametrize("task", ["classes", "masks", "targets"])
def test_a_keras_model_learns_from_the_batches(pack, save, task):
    for number in range(40):
        ids = box(255, np.s_[: 4 + 12 * (number % 2)], (16, 16 + 4 * (number % 3 == 0)))
        save(f"i/{number % 2}/{number}.png", np.dstack([ids] * 3) if number % 5 else ids)
        save(
            f"t/{number % 2}/{number}.png",
            ids.repeat(2, 0).repeat(2, 1) if task == "targets" else ids,
        )
    found = pack(*([] if task == "classes" else [f"--{task}", "t"]))
    layers, classify = keras.layers, keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    ends = {
        "classes": [layers.GlobalAveragePooling2D()],
        "masks": [],
        "targets": [layers.UpSampling2D()],
    }
    model = keras.Sequential(
        [layers.Conv2D(2 - (task == "targets"), 1, kernel_initializer="zeros"), *ends[task]]
    )
    model.compile(
        keras.optimizers.Adam(0.1), "mse" if task == "targets" else classify, jit_compile=False
    )

    losses = model.fit(found["batches"], epochs=12, shuffle=False, verbose=0).history["loss"]

    assert losses[-1] < losses[0] / 2
    firsts = [next(iter(found["batches"]))[0].numpy().tobytes() for _ in range(2)]
    assert firsts[0] != firsts[1]


def test_the_assertions_hold_on_packs_own_datasets(pack, triples):
    Path("images").rename("i")
    found = pack("--masks", "masks", "--metadata", "meta")
    truth = [(image, int(Path(name).stem) % 2) for name, (image, _) in triples.items()]

    testing.assert_each_once(found["dataset"], 12)
    testing.assert_each_once(found["batches"], 12)
    testing.assert_labels_match(found["dataset"], truth)
    testing.assert_disjoint(found["dataset"].take(6), found["dataset"].skip(6))
    with pytest.raises(AssertionError, match="another's label"):
        testing.assert_labels_match(found["dataset"], [(image, 0) for image, _ in truth])
