"""What a notebook shows for a result."""

import base64
import html
from collections.abc import Iterable
from pathlib import Path


def shown_inline(text: str, pictures: Iterable[Path]) -> str:
    """HTML with the text, and with those of the PNG files that exist."""
    encoded = (base64.b64encode(path.read_bytes()).decode() for path in pictures if path.is_file())
    images = (f'<img src="data:image/png;base64,{one}" style="max-width: 100%; max-height: 26em">' for one in encoded)
    return f"<pre>{html.escape(text)}</pre>{''.join(images)}"
