"""What a user sees while a model trains."""

from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook

from icedet.core.terminal import error_console, note, progress_bar
from icedet.registry import HOOKS

QUIET_SECONDS = 30


def _clock(seconds: float) -> str:
    return f"{seconds // 3600:.0f}:{seconds % 3600 // 60:02.0f}:{int(seconds % 60):02}"


@HOOKS.register_module()
class ProgressHook(Hook):
    """A bar with the time left, and a line for each validation.

    Without a terminal there is a line every half minute in place of the bar. Every epoch goes to
    the log file and to the visualizer's backends, such as TensorBoard.
    """

    def __init__(self) -> None:
        self.bar = progress_bar(is_main_process())
        self._told_at = 0.0

    def before_train(self, runner: Any) -> None:
        self._task = self.bar.add_task("starting", total=1, completed=runner.train_loop.progress)
        self.bar.start()

    def after_train_iter(self, runner: Any, **_: Any) -> None:
        loop = runner.train_loop
        self.bar.update(self._task, completed=loop.progress, description=f"epoch {loop.epoch + 1}")

    def after_recorded_epoch(self, runner: Any) -> None:
        loop = runner.train_loop
        record = loop.history[-1]
        runner.visualizer.add_scalars(record, step=loop.epoch)
        line = f"epoch {loop.epoch:>4}  loss {record['loss']:8.3f}"
        if validated := "mAP50" in record:
            line += f"  mAP50 {record['mAP50']:.3f}  mAP50-95 {record['mAP50_95']:.3f}"
        line += f"  {_clock(loop.seconds * (1 / loop.progress - 1))} left"
        runner.logger.info(line)
        overdue = not error_console.is_terminal and loop.seconds - self._told_at > QUIET_SECONDS
        if is_main_process() and (validated or overdue):
            note(line)
            self._told_at = loop.seconds

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        runner.logger.info(metrics)

    def close(self, runner: Any) -> None:
        """Give the terminal its cursor back, however the run ended."""
        if not self.bar.disable:
            self.bar.stop()
