"""The bytes on disk: one record schema, one TFRecord framing, and one printer of reading code."""
