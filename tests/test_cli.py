import subprocess
import sys

import pytest
from typer.testing import CliRunner

from icedet.cli.main import build_app, run
from icedet.core.errors import IcedetError


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from icedet.cli.main import build_app; build_app(); "
        "print(*{'torch', 'mmengine', 'numpy', 'cv2'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_configs_lists_the_shipped_ones():
    assert "hcdfi_n_power-line" in CliRunner().invoke(build_app(), ["configs"]).output


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (IcedetError("a.txt: empty."), "error: a.txt: empty."),
        (ImportError("libGL.so.1: cannot open shared object file"), "apt-get install libgl1"),
    ],
)
def test_bad_input_is_one_message_and_a_failing_status(error, message):
    def fail():
        raise error

    with pytest.raises(SystemExit, match=message):  # Python prints it, and exits with status 1.
        run(fail)


@pytest.mark.slow
def test_costs_are_counted_in_a_fresh_process():
    script = (
        "from icedet.engine.configs import build_model; from icedet.models.cost import count_cost; "
        "print(count_cost(build_model('yolov8_n_sea-ice')[0], 256).parameters)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "3011417"
