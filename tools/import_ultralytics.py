"""Convert an Ultralytics YOLOv8 file to an icedet checkpoint; see --help."""

from pathlib import Path

import typer

from icedet.cli.main import run


def main(source: Path, out: Path) -> None:
    """Convert SOURCE (.pt) to OUT (.pth), to predict with or to pass as `train --weights`.

    No code from SOURCE runs, and Ultralytics need not be installed.
    """
    from icedet.engine.import_ultralytics import import_ultralytics

    spec = import_ultralytics(source, out)
    print(f"Wrote {out}: {len(spec.classes)} classes at {spec.img_size} px.")


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    run(app)
