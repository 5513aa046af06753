"""Recording a policy with its environment's own renderer."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from fastvfa._arguments import at_least, import_extra
from fastvfa.envs import make, make_gymnasium
from fastvfa.envs.registry import has_native_twin
from fastvfa.interaction.checkpoints import Location, read_location
from fastvfa.interaction.evaluation import Evaluation, evaluate
from fastvfa.interaction.rollouts import Policy
from fastvfa.interaction.session import EnvOrId, EnvSession
from fastvfa.saving.atomic import check_writable, replacing

# A palette for each frame, since one for the whole film would hold all its frames in memory.
_PALETTE = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"

#: For each suffix, FFmpeg's codec, pixel format and filter. Video codecs need even sides.
FORMATS = {
    "mp4": ("libx264", "yuv420p", "pad=ceil(iw/2)*2:ceil(ih/2)*2"),
    "webm": ("libvpx", "yuv420p", "pad=ceil(iw/2)*2:ceil(ih/2)*2"),
    "gif": ("gif", "pal8", _PALETTE),
}

# Pygame then needs no screen or sound card, and prints no greeting.
_HEADLESS = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}


def record_video(
    agent: Policy,
    env_or_id: EnvOrId,
    path: Location,
    *,
    episodes: int = 1,
    seed: int | None = None,
    max_steps: int = 2_000,
) -> Evaluation:
    """Play episodes as `evaluate` does, and write what the environment renders as a video.

    Each frame is encoded as it is drawn, so memory does not grow with the length. A failure leaves
    any earlier file at `path` whole. This needs the ``video`` extra, and no screen.

    Parameters
    ----------
    agent : Agent, ImprovedPolicy or callable
        The policy, as for `evaluate`.
    env_or_id : str, gymnasium.Env or callable
        An id that Gymnasium can render, an environment that was made with
        ``render_mode="rgb_array"``, or a function that makes one.
    path : str or path-like
        Where to write. It ends in ``.mp4``, ``.webm`` or ``.gif``.
    episodes : int, default 1
        The number of episodes.
    seed : int or None, default None
        The seed of the environment, and of the agent's choice between tied actions.
    max_steps : int, default 2_000
        The step at which an episode is stopped.

    Returns
    -------
    Evaluation
        The returns of the episodes in the video.

    Notes
    -----
    The native environments that Gymnasium lacks, such as a `FiniteMDP`, have no renderer.

    Examples
    --------
    >>> import fastvfa as fv
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "car.mp4")
    ...     fv.record_video(lambda obs: 2, "MountainCar-v0", path, max_steps=3).lengths.tolist()
    [3]
    """
    if (kind := read_location(path, "path").suffix[1:].lower()) not in FORMATS:
        raise ValueError(f"a video's name must end in .{', .'.join(FORMATS)}, got {path}")
    episodes, max_steps = at_least(episodes, 1, "episodes"), at_least(max_steps, 1, "max_steps")
    check_writable(path)
    ffmpeg = import_extra("imageio_ffmpeg", "video")
    with _headless(), _rendering(env_or_id) as env, replacing(path) as scratch:
        with ExitStack() as encoders:
            filmed = _Filmed(env, ffmpeg, scratch, kind, encoders)
            played = evaluate(agent, filmed, episodes=episodes, seed=seed, max_steps=max_steps)
        # The writer does not report a failure at its very end, as on a full disk.
        try:
            ffmpeg.count_frames_and_secs(scratch)
        except RuntimeError as error:
            raise OSError(f"cannot write {path}: FFmpeg did not finish the video") from error
    return played


class _Filmed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Sends a frame to the encoder after each reset and each step."""

    def __init__(self, env: Any, ffmpeg: Any, path: Path, kind: str, encoders: ExitStack) -> None:
        super().__init__(env)
        self._ffmpeg, self._path, self._kind, self._encoders = ffmpeg, path, kind, encoders
        self._encoder: Any = None
        self._shape: tuple[int, ...] = ()

    def reset(self, **options: Any) -> Any:
        return self._after(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._after(self.env.step(action))

    def _after(self, result: Any) -> Any:
        try:
            frame = np.asarray(self.env.render())
        except gymnasium.error.DependencyNotInstalled as error:
            advice = 'in a clone of fastvfa, pip install ".[video]" brings Pygame'
            raise ModuleNotFoundError(f"the renderer cannot run: {error}; {advice}") from error
        self._shape = self._shape or (*frame.shape[:2], 3)
        if frame.ndim != 3 or frame.shape != self._shape or frame.dtype != np.uint8:
            raise ValueError(
                f"render() gave {frame.dtype} of shape {frame.shape}; expected uint8 pictures of "
                "shape (height, width, 3), all of one size"
            )
        self._encoder = self._encoder or self._start()
        self._encoder.send(np.ascontiguousarray(frame))
        return result

    def _start(self) -> Any:
        codec, pixels, filters = FORMATS[self._kind]
        encoder = self._ffmpeg.write_frames(
            self._path,
            self._shape[1::-1],
            fps=self.metadata.get("render_fps") or 30,
            codec=codec,
            pix_fmt_out=pixels,
            quality=7,
            macro_block_size=1,
            ffmpeg_log_level="quiet",
            output_params=["-vf", filters, "-f", self._kind],
        )
        self._encoders.enter_context(closing(encoder)).send(None)
        return encoder


@contextmanager
def _rendering(source: EnvOrId) -> Iterator[gymnasium.Env[Any, Any]]:
    if isinstance(source, str):
        # A native twin draws nothing, but Gymnasium's own environment of that id does.
        is_only_ours = has_native_twin(source) and source not in gymnasium.registry
        with (make if is_only_ours else make_gymnasium)(source) as plain:
            if "rgb_array" not in plain.metadata.get("render_modes", ()):
                raise ValueError(f"{source} has no renderer that gives pictures (rgb_array)")
        with make_gymnasium(source, render_mode="rgb_array") as env:
            yield env
        return
    with EnvSession(source) as session:
        if isinstance(session.env, VectorEnv) or session.env.render_mode != "rgb_array":
            raise ValueError(
                f"{session.name} has no renderer in use; give an id, or a single Gymnasium "
                'environment that was made with render_mode="rgb_array"'
            )
        yield session.env


@contextmanager
def _headless() -> Iterator[None]:
    added = {name: value for name, value in _HEADLESS.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
