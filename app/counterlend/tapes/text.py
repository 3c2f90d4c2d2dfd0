"""Bytes to text."""

import charset_normalizer


def decode(content: bytes) -> str:
    return str(charset_normalizer.from_bytes(content).best())
