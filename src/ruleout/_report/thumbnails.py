"""Some rows' pictures, small enough to embed in a page."""

import base64
import io

import numpy as np
from PIL import Image

from ruleout._arrays import Floats, Ints
from ruleout._features.combined import leaves
from ruleout._features.images import Pixels, open_image
from ruleout._features.rows import Rows
from ruleout._learners.predictors import Member

_SIDE = 128


def thumbnails(members: list[Member], rows: Rows, places: Ints) -> list[list[str]]:
    """For each of these rows, a data URL for each of its pictures."""
    blocks = (block for one in members for block in leaves(one.view))
    flat = any(isinstance(block, Pixels) and block.column is None for block in blocks)
    if not (places.size and (flat or "image" in rows.schema.kinds.values())):
        return [[] for _ in places]
    ordered, back = np.unique(places, return_inverse=True)
    columns, each = rows.take(ordered), []
    for index in [None] if flat else range(len(columns.images)):
        if index is not None and columns.images[index].ndim == 1:
            each.append([_of_file(path) for path in columns.images[index]])
        else:
            each.append([_of_pixels(one) for one in Pixels.fit(columns, index)(columns)])
    return [[column[row] for column in each] for row in back]


def _of_file(path: str) -> str:
    picture = open_image(path, _SIDE)
    picture.thumbnail((_SIDE, _SIDE))
    return _data_url(picture, "jpeg" if max(picture.size) == _SIDE else "png")


def _of_pixels(planes: Floats) -> str:
    levels = (255 * planes).round().clip(0, 255).astype(np.uint8)
    pixels = np.dstack([*levels[:3]]) if len(levels) > 2 else levels[0]
    return _data_url(Image.fromarray(pixels), "png")


def _data_url(picture: Image.Image, format: str) -> str:
    picture.info.clear()  # A photo's comments and colour profile stay out of the page.
    picture.save(data := io.BytesIO(), format)
    return f"data:image/{format};base64,{base64.b64encode(data.getvalue()).decode()}"
