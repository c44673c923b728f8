"""The code that `perfsuite codecs` prints, for a user to copy."""

from collections.abc import Collection

from perfsuite.workloads.codecs import CODECS

_WRITTEN = {
    "original": "the file's own bytes (a PNG where TensorFlow cannot decode those)",
    "raw": "array.tobytes()",
    "png": "a PNG",
    "jpeg": "a JPEG of quality 95",
    "webp": "a lossless WebP (Pillow: lossless=True, exact=True, method=0)",
}
_DECODED = {
    "original": 'tf.io.decode_image(found["image"], dtype={dtype}, expand_animations=False)',
    "raw": 'tf.reshape(tf.io.decode_raw(found["image"], {dtype}), found["shape"])',
    "png": 'tf.io.decode_png(found["image"], dtype={dtype})',
    "jpeg": 'tf.io.decode_jpeg(found["image"], dct_method="INTEGER_ACCURATE")',
    "webp": 'tf.io.decode_webp(found["image"])[0, :, :, : found["shape"][2]]',
}
_CODE = """\
# In each tf.train.Example, "image" is {written},
# and "shape" is [height, width, channels].{depths}
import tensorflow as tf

def parse(record):
    found = tf.io.parse_single_example(record, {{
        "image": tf.io.FixedLenFeature([], tf.string),
        "shape": tf.io.FixedLenFeature([3], tf.int64),
    }})
    return {decoded}

dataset = (
    tf.data.TFRecordDataset(
        tf.io.gfile.glob("*.tfrecord"), "{compression}", num_parallel_reads=tf.data.AUTOTUNE
    )
    .map(parse, tf.data.AUTOTUNE)
    .prefetch(tf.data.AUTOTUNE)
)
"""


def reading_code(name: str, dtypes: Collection[str]) -> str:
    codec = CODECS.get(name)
    form = codec.image_format if codec else name
    return _CODE.format(
        written=_WRITTEN[form],
        depths="\n# Keep 8-bit images in shards of their own, read as tf.uint8."
        * (len(dtypes) > 1),
        decoded=_DECODED[form].format(dtype="tf.uint16" if "uint16" in dtypes else "tf.uint8"),
        compression=codec.compression if codec else "",
    )
