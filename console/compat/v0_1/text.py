"""What `console.text` had before a library took over the reading of encodings."""

import json


def marked_encoding(start: bytes) -> str | None:
    found = json.detect_encoding(start[:4])
    return None if found == "utf-8" else found
