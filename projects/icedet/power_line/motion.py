"""How the view moved between two sampled frames."""

import cv2
import numpy as np

from icedet.core.letterbox import fit

_SIDE_PX = 320
_FEWEST_POINTS = 8
_STILL = np.eye(2, 3)


class CameraMotion:
    """Fits shift, turn and zoom to the optical flow of corners, on small grey copies."""

    def __init__(self) -> None:
        self._previous: np.ndarray | None = None
        self._shape: tuple[int, ...] = ()

    def update(self, rgb: np.ndarray) -> np.ndarray | None:
        """Return the (2, 3) map from the previous frame's pixels to this one's.

        Returns ``None`` if the frames show different scenes. A view with nothing to follow,
        such as fog, counts as still.
        """
        grey = cv2.cvtColor(fit(rgb, _SIDE_PX), cv2.COLOR_RGB2GRAY)
        previous, self._previous = self._previous, grey
        shape, self._shape = self._shape, rgb.shape
        if previous is None or shape != rgb.shape:
            return None
        corners = cv2.goodFeaturesToTrack(previous, 120, 0.01, 10)
        if corners is None or len(corners) < 2 * _FEWEST_POINTS or previous.std() < 3:
            return _STILL
        grey = _with_exposure_of(previous, grey)
        motion = _fit_flow(previous, grey, corners, np.zeros(2, np.float32))
        if motion is None:  # Too far for optical flow alone, perhaps.
            shift, _ = cv2.phaseCorrelate(previous.astype(np.float32), grey.astype(np.float32))
            motion = _fit_flow(previous, grey, corners, np.array(shift, np.float32))
        if motion is not None:
            motion[:, 2] *= max(rgb.shape[:2]) / _SIDE_PX
        return motion


def _with_exposure_of(previous: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Undo a jump in exposure, which optical flow would take for movement."""
    gain = float(np.clip(previous.mean() / max(grey.mean(), 1), 0.5, 2))
    return grey if abs(gain - 1) < 0.08 else cv2.convertScaleAbs(grey, alpha=gain)


def _fit_flow(
    previous: np.ndarray, grey: np.ndarray, corners: np.ndarray, guess: np.ndarray
) -> np.ndarray | None:
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        previous, grey, corners, corners + guess, winSize=(15, 15), maxLevel=3,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )  # fmt: skip
    followed = found.ravel() == 1
    if followed.sum() < _FEWEST_POINTS:
        return None
    motion, agreeing = cv2.estimateAffinePartial2D(
        corners[followed], ends[followed], ransacReprojThreshold=1.5, maxIters=300
    )
    if motion is None or agreeing.sum() < max(_FEWEST_POINTS, 0.15 * len(corners)):
        return None
    return motion if 0.6 < np.hypot(*motion[0, :2]) < 1.6 else None
