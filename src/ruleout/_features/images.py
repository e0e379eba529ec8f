"""Images, from arrays or files, as pixels of one size."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from ruleout._arrays import Array, Floats
from ruleout._features.columns import Columns
from ruleout._io.model_file import added_in, stored
from ruleout._messages import progress, warn
from ruleout.errors import InputError

MOST_PIXELS = 120_000_000
_SCALE_APART = 50
_LONGEST_SIDE = 64
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
# What white usually is: in floats, and in 8, 10, 12, 14 and 16 bits.
_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_SAMPLE_FORMAT = 339  # The TIFF tag, which is 1 for whole numbers without a sign.


def open_image(
    path: str, side: int, ranges: Mapping[str, list[float]] | None = None
) -> Image.Image:
    """An upright grey or RGB image. A large JPEG is decoded at no less than `side` pixels.

    `ranges` are as in `Pixels`. Without one, an image of more than 8 bits goes by its own values.
    """
    if isinstance(decoded := _decode(path, side), Image.Image):
        return decoded
    black, white = (ranges or {}).get(decoded.dtype.kind) or _black_and_white(_min_and_max(decoded))
    levels = np.nan_to_num(decoded.astype(np.float64) - black).clip(0, white - black)
    return Image.fromarray((levels / ((white - black) / 255) + 1e-9).astype(np.uint8))


def _min_and_max(values: Array) -> list[float]:
    finite = values[np.isfinite(values)]
    return [float(finite.min(initial=0)), float(finite.max(initial=0))]


def _black_and_white(values: list[float]) -> list[float]:
    """Black and white: those of a usual bit depth, if the values reach a quarter of it."""
    low, high = min(values), max(values)
    usual = [float(white) for white in _WHITES if low == 0 and white / 4 < high <= white]
    return [low, usual[0] if usual else high if high > low else low + 1]


def _measure_ranges(paths: Array) -> dict[str, list[float]]:
    ends: dict[str, list[float]] = {}
    for path in paths:
        if not isinstance(decoded := _decode(path, _LONGEST_SIDE), Image.Image):
            ends.setdefault(decoded.dtype.kind, []).extend(_min_and_max(decoded))
    return {kind: _black_and_white(values) for kind, values in ends.items()}


def _decode(path: str, side: int) -> Image.Image | Array:
    """An image of 8 bits, or the whole numbers or floats of a deeper grey one."""
    if not path:
        raise InputError("A row has no image path. Fill it in, or leave the row out.")
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=_FORMATS) as file,
        ):
            if file.width * file.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            file.draft(None, (side, side))
            image = ImageOps.exif_transpose(file)
            assert image is not None
            if image.mode == "F":
                return np.asarray(image)
            if image.mode.startswith("I"):
                whole = np.asarray(image).astype(np.int64)  # Pillow gives all 32 bits a sign.
                signed = getattr(file, "tag_v2", {}).get(_SAMPLE_FORMAT) == (2,)
                return whole if signed else whole % 2**32
            mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            return image.convert(mode)
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} has over {MOST_PIXELS // 10**6} megapixels.") from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or no image of a known format"
        raise InputError(f"Can't read the image {path}: {cause}. Correct the path.") from error


@stored("pixels", added_in(3, ranges={"i": [0, 65535], "f": [0, 255]}))
@dataclass(frozen=True)
class Pixels:
    """Images as floats (n, C, H, W) of `shape`, with values from `low` to `high` mapped to 0–1.

    `column` is None where the table's numbers are the pixels of a square, row by row. `ranges`
    are black and white in grey files of more than 8 bits: "i" for whole numbers, "f" for floats.
    """

    column: int | None
    shape: list[int]
    low: float
    high: float
    ranges: dict[str, list[float]]

    @classmethod
    def fit(cls, columns: Columns, column: int | None) -> "Pixels":
        images, ranges = images_of(columns, column), {}
        if images.ndim == 1:
            paths = images[:: len(images) // 50 + 1]
            sample = [open_image(path, _LONGEST_SIDE) for path in paths]
            width, height = np.median([image.size for image in sample], axis=0)
            channels = 3 if any(image.mode == "RGB" for image in sample) else 1
            low, high = 0.0, 255.0
            if _measure_ranges(paths[[image.mode == "L" for image in sample]]):
                ranges = _measure_ranges(images[:: len(images) // 2000 + 1])
        else:
            height, width, channels = images.shape[1:]
            low, high = float(images.min()), float(images.max())
            if channels > 4 and height <= 4:
                raise InputError(f"Pass images as (n, H, W, C), and not as {images.shape}.")
        shrink = min(1.0, _LONGEST_SIDE / math.sqrt(height * width))
        shape = [channels, max(1, round(height * shrink)), max(1, round(width * shrink))]
        return cls(column, shape, low, high if high > low else low + 1, ranges)

    def __call__(self, columns: Columns) -> Floats:
        images = images_of(columns, self.column)
        self.check_scale(images)
        channels, height, width = self.shape
        if images.shape[1:] == (height, width, channels):
            out = images.astype(np.float32)
        else:
            out = np.empty((len(images), height, width, channels), dtype=np.float32)
            with progress("Reading images", len(images), columns.verbose) as advance:
                for row, image in enumerate(images):
                    out[row] = self._resize(image)
                    advance(1)
        out -= self.low
        out /= self.high - self.low
        return out.transpose(0, 3, 1, 2)

    def check_scale(self, images: Array) -> None:
        """Warn of pixels from 0 to 1 for a model of 0 to 255, and of the reverse."""
        if images.ndim == 1 or self.column is None or not len(images):
            return
        low, high = float(images.min()), float(images.max())
        span, fitted = high - low, self.high - self.low
        if span and not 1 / _SCALE_APART < span / fitted < _SCALE_APART:
            warn(
                f"These pixels run from {low:.3g} to {high:.3g}, but the model was fitted on "
                f"{self.low:.3g} to {self.high:.3g}. Give them on the same scale."
            )

    def picture(self, image: Array | str, side: int) -> Image.Image:
        """One image in RGB. A large JPEG is decoded at no less than `side`."""
        if isinstance(image, str):
            decoded = open_image(image, side, self.ranges)
        else:
            unit = (image.astype(np.float32) - self.low) / (self.high - self.low)
            levels = (255 * unit).round().clip(0, 255).astype(np.uint8)
            decoded = Image.fromarray(levels[..., :3] if levels.shape[2] > 2 else levels[..., 0])
        return decoded.convert("RGB")

    def _resize(self, image: Array | str) -> Array:
        channels, height, width = self.shape
        if isinstance(image, str):
            decoded = open_image(image, max(height, width), self.ranges)
            planes = list(decoded.convert("RGB" if channels > 1 else "L").split())
        else:
            planes = [Image.fromarray(plane) for plane in np.moveaxis(image.astype("f4"), 2, 0)]
        small = (plane.resize((width, height), Image.Resampling.BILINEAR) for plane in planes)
        return np.dstack([np.asarray(plane) for plane in small])


def images_of(columns: Columns, column: int | None) -> Array:
    """The pixels or paths that `Pixels.column` stands for."""
    if column is not None:
        return columns.images[column]
    side = math.isqrt(columns.numbers.shape[1])
    return np.nan_to_num(columns.numbers).reshape(-1, side, side, 1)


def is_square(columns: Columns) -> bool:
    """Whether the rows are numbers alone, as many as a square has pixels."""
    width = columns.numbers.shape[1]
    others = columns.categories or columns.texts or columns.images
    return not others and width >= 16 and math.isqrt(width) ** 2 == width


def looks_like_images(columns: Columns) -> bool:
    """Whether a table's rows are flattened pictures: values resemble those above and beside."""
    if not is_square(columns) or columns.numbers.shape[1] < 256 or len(columns) < 20:
        return False
    x = columns.numbers[:: len(columns) // 500 + 1].astype(np.float64)
    x -= x.mean(axis=0)
    side = math.isqrt(x.shape[1])

    def correlation(lag: int) -> float:
        return float((x[:, lag:] * x[:, :-lag]).mean() / max((x * x).mean(), 1e-300))

    # In a smooth series, unlike a picture, correlation would only fall with the lag.
    return min(correlation(1), correlation(side)) > max(0.3, correlation(side // 2) + 0.2)
