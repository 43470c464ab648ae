"""Train a detector. Takes MMDetection's flags and icedet's; see --help."""

from icedet.cli.main import run
from icedet.cli.mmdet_flags import train_tool

if __name__ == "__main__":
    run(train_tool)
