"""Users' own files: images, folders, TFRecord framing, models, checkpoints and datasets."""

from perfsuite import installation

installation.explain_missing_modules()
