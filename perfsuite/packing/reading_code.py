"""The tf.data code that reads a pack's shards without perfsuite."""

import glob
from collections.abc import Collection

import numpy as np

from perfsuite.packing.records import ORIGINAL, Options
from perfsuite.readers import storage
from perfsuite.workloads.codecs import CODECS

_DECODERS = {
    "raw": "tf.io.decode_raw({data}, tf.{dtype})",
    "png": "tf.io.decode_png({data}, dtype=tf.{dtype})",
    "jpeg": 'tf.io.decode_jpeg({data}, dct_method="INTEGER_ACCURATE")',
    "webp": "tf.io.decode_webp({data})[0]",
    ORIGINAL: "tf.io.decode_image({data}, dtype=tf.{dtype}, expand_animations=False)",
}


def _decoding(feature: str, form: str, dtypes: Collection[str], type_feature: str) -> list[str]:
    """Asked for 16 bits, TensorFlow would scale 8-bit values, so each is decoded as it is."""
    calls = {
        one: _DECODERS[form].format(data=f'found["{feature}"]', dtype=one) for one in sorted(dtypes)
    }
    if "uint32" in calls:
        calls["uint32"] = f"tf.bitcast({calls['uint32'].replace('uint32', 'int32')}, tf.uint32)"
    if len(calls) == 1:
        return [f"{feature} = {call}" for call in calls.values()]
    widest = np.result_type(*dtypes).name
    cases = [
        f'    (found["{type_feature}"] == "{one}", lambda: tf.cast({call}, tf.{widest})),'
        for one, call in calls.items()
    ]
    return [f"{feature} = tf.case([", *cases, "])"]


def _body(options: Options, forms: Collection[tuple[str, str, bool]]) -> list[str]:
    form = CODECS[options.encoding].image_format if options.encoding in CODECS else ORIGINAL
    has_dicom, masks = any(one[2] for one in forms), {one[1] for one in forms} - {""}
    sides = (
        '[found["frames"], found["height"], found["width"]]'
        if has_dicom
        else '[found["height"], found["width"]]'
    )
    lines = [f"sides = {sides}", *_decoding("image", form, {one[0] for one in forms}, "dtype")]
    if form == "webp":
        lines.append("# WebP stores grey as RGB, and leaves out an alpha channel that is opaque.")
        lines.append("image = tf.pad(image, [[0, 0], [0, 0], [0, 1]], constant_values=255)")
        lines.append('image = image[..., : found["channel"]]')
    lines.append('found["image"] = tf.reshape(image, [*sides, found["channel"]])')
    if masks:
        lines += [
            *_decoding("target", "png", masks, "target_dtype"),
            'found["target"] = tf.reshape(target, [*sides, 1])',
        ]
    if has_dicom:
        lines.append(
            "# A frame's real values, such as Hounsfield units, are image * slope + intercept."
        )
    return lines


def reading_code(
    pattern: tuple[str, str],
    options: Options,
    forms: Collection[tuple[str, str, bool]],
    *,
    metadata: bool,
) -> str:
    """`pattern` is the folder, and the start of the shards' names."""
    texts = [
        "image",
        "dtype",
        "name",
        "class",
        *(["target", "target_dtype"] if any(one[1] for one in forms) else []),
    ]
    texts += ["metadata"] if metadata else []
    features = [f'"{name}": tf.io.FixedLenFeature([], tf.string),' for name in texts]
    features += [
        f'"{name}": tf.io.FixedLenFeature([], tf.int64),'
        for name in ("height", "width", "channel", "label")
    ]
    if any(one[2] for one in forms):
        features.append('"frames": tf.io.FixedLenFeature([], tf.int64, 1),')
        features += [
            f'"rescale_{name}": tf.io.FixedLenSequenceFeature([], tf.float32, True),'
            for name in ("slope", "intercept")
        ]
    files = storage.join(glob.escape(pattern[0]), glob.escape(pattern[1]) + ".tfrecord-*")
    return "\n".join(
        [
            "import tensorflow as tf\n",
            "def parse(record):",
            "    found = tf.io.parse_single_example(record, {",
            *(f"        {line}" for line in features),
            "    })",
            *(f"    {line}" for line in _body(options, forms)),
            "    return found\n",
            f"files = sorted(tf.io.gfile.glob({files!r}))",
            "dataset = (",
            f'    tf.data.TFRecordDataset(files, "{options.compression}", '
            "num_parallel_reads=tf.data.AUTOTUNE)",
            "    .map(parse, tf.data.AUTOTUNE)",
            "    .prefetch(tf.data.AUTOTUNE)",
            ")\n",
        ]
    )
