"""Users' own files: images, folders, TFRecord framing, models, checkpoints and datasets."""
