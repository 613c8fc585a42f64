"""Whether two images show the same picture, judged on their pixels.

A shared layout proves nothing: a microscope's disc or a fixed camera's background is in every image. So the two are
laid over each other, and each small window in which either shows some detail must show it in both.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence

import cv2
import numpy as np

# Views are at most this long. A line of one pixel in a far larger photo still stands out, as noise shrinks with it.
VIEW_SIDE = 512
SHORTEST_SIDE = 16
ORIENTING_SIDE = 64
# Most different scenes differ even at this size, which takes a tenth of the time.
GLANCE_SIDE = 160
# Detail is what lies between these two blurs, in pixels: above noise and compression, and below the lighting.
FINE = 1.0
COARSE = 4.0
WINDOW = 9
# Two windows conflict if they correlate less than this, and differ by more than noise.
AGREEING = 0.8
# Noise is this many times the median window's difference. Its limits are in grey levels, for an image
# whose standard deviation is at least `FULL_CONTRAST`.
NOISE_FACTOR = 3
NOISE_LIMITS = (2.0, 6.0)
FULL_CONTRAST = 50
# From one frame of a video to the next, a part moves by up to this share of the side, beyond the camera's own move.
LARGEST_MOVE = 0.03
FLOW_SIDE = 256
# Such moves leave at most this share of the conflicts unexplained, where one thing comes out from behind another.
UNEXPLAINED = 0.25
# A crop or a rotation is found from this many matching keypoints, and its detail must then correlate so well.
KEYPOINTS = 300
KEYPOINT_SIDE = 256
FEWEST_MATCHES = 6
DISTINCT_MATCH = 0.75
WARPED_AGREEMENT = 0.6


class Sameness(enum.IntEnum):
    DIFFERENT = 0
    NEAR = 1  # the next frame of a video, or an augmented version
    COPY = 2  # saved again, resized, shifted, mirrored, turned by quarters or brightened
    SAME_FILE = 3


def view_of(pixels: np.ndarray) -> np.ndarray:
    """An image as it is compared: grey, in 8 bits, and no longer than `VIEW_SIDE`."""
    scale = VIEW_SIDE / max(pixels.shape[:2])
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    if scale < 1:
        pixels = _scaled(pixels, scale)
    if pixels.dtype != np.uint8:
        low, high = np.percentile(pixels, [0.1, 99.9])
        pixels = (255 * (pixels - low) / (high - low or 1)).clip(0, 255).astype(np.uint8)
    return pixels


def compare(first: np.ndarray, second: np.ndarray) -> Sameness:
    """For two views that may differ in size, tone, mirroring, quarter turns and a small shift."""
    first, second = _at_one_size(first, _oriented_as(first, second))
    if _differ_at_a_glance(first, second):
        return Sameness.DIFFERENT
    return _compare_as_they_lie(*_overlap(first, second))


def _differ_at_a_glance(first: np.ndarray, second: np.ndarray) -> bool:
    """The quick way out for a camera that stands still. One that moves needs the full size to show it."""
    scale = GLANCE_SIDE / max(first.shape)
    if scale > 1 / 2:
        return False
    small = _scaled(first, scale), _scaled(second, scale)
    has_moved = _overlap(*small)[0].shape != small[0].shape
    return not has_moved and not _compare_as_they_lie(*small)


def _compare_as_they_lie(first: np.ndarray, second: np.ndarray) -> Sameness:
    first, second = _with_one_tone(first, second)
    conflicts = _conflicts(first, second)
    if not conflicts:
        return Sameness.COPY
    if _conflicts(first, _moved_onto(first, second)) <= UNEXPLAINED * conflicts:
        return Sameness.NEAR
    return Sameness.DIFFERENT


def is_warp_of(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one view is a crop, a zoom or a rotation of the other. Parts may have been erased or added."""
    first, second = (_scaled(view, KEYPOINT_SIDE / max(view.shape)) for view in (first, second))
    points, descriptors = _keypoints(first)
    for turned in (second, cv2.flip(second, 1)):
        other_points, other_descriptors = _keypoints(turned)
        if min(len(points), len(other_points)) < FEWEST_MATCHES:
            return False
        nearest_two = cv2.BFMatcher().knnMatch(other_descriptors, descriptors, k=2)
        matches = [best for best, next_best in nearest_two if best.distance < DISTINCT_MATCH * next_best.distance]
        if len(matches) < FEWEST_MATCHES:
            continue
        sources = np.array([other_points[match.queryIdx].pt for match in matches])
        targets = np.array([points[match.trainIdx].pt for match in matches])
        warp, is_inlier = cv2.estimateAffine2D(sources, targets)
        if warp is not None and is_inlier.sum() >= FEWEST_MATCHES and _agrees_under(warp, first, turned):
            return True
    return False


def _keypoints(view: np.ndarray) -> tuple[Sequence[cv2.KeyPoint], np.ndarray]:
    everywhere = np.ones_like(view)
    return cv2.SIFT.create(KEYPOINTS, contrastThreshold=0.01).detectAndCompute(view, everywhere)


def _agrees_under(warp: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    size = first.shape[::-1]
    warped = cv2.warpAffine(second, warp, size, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(np.ones_like(second), warp, size, flags=cv2.INTER_NEAREST).astype(bool)
    one, other = _detail(first), _detail(warped)
    power = _in_windows(one * one) * _in_windows(other * other)
    shown = covered & (power > 1)
    if shown.sum() < WINDOW**2:
        return False
    return bool(np.median(_in_windows(one * other)[shown] / np.sqrt(power[shown])) >= WARPED_AGREEMENT)


def _scaled(view: np.ndarray, scale: float) -> np.ndarray:
    height, width = view.shape
    return _resized(view, round(width * scale), round(height * scale))


def _resized(view: np.ndarray, width: int, height: int) -> np.ndarray:
    size = max(width, SHORTEST_SIDE), max(height, SHORTEST_SIDE)
    return cv2.resize(view, size, interpolation=cv2.INTER_AREA if width < view.shape[1] else cv2.INTER_LINEAR)


def _at_one_size(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = map(min, first.shape, second.shape)
    return _resized(first, width, height), _resized(second, width, height)


def _oriented_as(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The one of its eight mirrorings and turns that is most like the first view."""

    def turned(view: np.ndarray, way: int) -> np.ndarray:
        return np.rot90(view if way < 4 else view[::-1], way % 4)

    one, other = (_resized(view, ORIENTING_SIDE, ORIENTING_SIDE).astype(np.float32) for view in (first, second))
    one -= one.mean()
    best = max(range(8), key=lambda way: (one * turned(other, way)).sum())
    return np.ascontiguousarray(turned(second, best))


def _overlap(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What both show, once a shift of the camera is taken out."""
    height, width = first.shape
    fading = cv2.createHanningWindow((width, height), cv2.CV_32F)
    shift, _ = cv2.phaseCorrelate(_detail(first), _detail(second), fading)
    right, down = np.nan_to_num(shift).round().astype(int).tolist()
    if 4 * abs(right) > width - SHORTEST_SIDE or 4 * abs(down) > height - SHORTEST_SIDE:
        return first, second
    one = first[max(-down, 0) : height - max(down, 0), max(-right, 0) : width - max(right, 0)]
    other = second[max(down, 0) : height - max(-down, 0), max(right, 0) : width - max(-right, 0)]
    if _gap(one, other) >= _gap(first, second):
        return first, second
    return np.ascontiguousarray(one), np.ascontiguousarray(other)


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    return float(cv2.meanStdDev(cv2.subtract(first, second, dtype=cv2.CV_16S))[1].item())


def _with_one_tone(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The view whose tones are richer takes the other's histogram, which repeats any clipping."""
    counts, other_counts = (cv2.calcHist([view], [0], None, [256], [0, 256]).ravel() for view in (first, second))
    if counts.max() > other_counts.max():
        return _with_one_tone(second, first)
    ranks = counts.cumsum() - counts / 2
    tones = np.searchsorted(other_counts.cumsum(), ranks).clip(0, 255).astype(np.uint8)
    return cv2.LUT(first, tones), second


def _detail(view: np.ndarray) -> np.ndarray:
    values = view.astype(np.float32)
    return cv2.GaussianBlur(values, (0, 0), FINE) - cv2.GaussianBlur(values, (0, 0), COARSE)


def _in_windows(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, (WINDOW, WINDOW))


def _conflicts(first: np.ndarray, second: np.ndarray) -> int:
    """How many windows show a detail in one view that the other lacks."""
    one, other = _detail(first), _detail(second)
    power, other_power, shared = map(_in_windows, (one * one, other * other, one * other))
    difference = np.sqrt(np.abs(power + other_power - 2 * shared))
    contrast = min(1, max(first.std(), second.std()) / FULL_CONTRAST)
    least, most = np.multiply(NOISE_LIMITS, contrast)
    noise = np.clip(NOISE_FACTOR * np.median(difference[::3, ::3]), least, most)
    disagree = shared <= AGREEING * np.sqrt(np.abs(power * other_power))
    inner = slice(WINDOW // 2, -(WINDOW // 2))  # Blurs see beyond the edge.
    return int((disagree & (difference > noise))[inner, inner].sum())


def _moved_onto(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The second view, with each part moved a little towards its place in the first."""
    height, width = first.shape
    scale = min(1, FLOW_SIDE / max(height, width))
    one, other = _scaled(first, scale), _scaled(second, scale)
    start = np.zeros((*one.shape, 2), np.float32)
    small_flow = cv2.calcOpticalFlowFarneback(
        one, other, start, pyr_scale=0.5, levels=3, winsize=15, iterations=2, poly_n=5, poly_sigma=1.1, flags=0
    )
    flow = cv2.resize(small_flow, (width, height)) / scale
    reach = LARGEST_MOVE * max(height, width)
    places = np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + flow.clip(-reach, reach)
    columns, rows = cv2.split(places.astype(np.float32))
    return cv2.remap(second, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
