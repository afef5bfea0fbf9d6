"""Frames, arrays and sparse matrices in, and the same out again."""

from kimbal_dsl.datasets.frames.decoding import decode, decode_like
from kimbal_dsl.datasets.frames.encoding import RowEncoder, encode_like, encode_xy
from kimbal_dsl.datasets.frames.reading import from_frame, raw_table

__all__ = ["RowEncoder", "decode", "decode_like", "encode_like", "encode_xy", "from_frame", "raw_table"]
