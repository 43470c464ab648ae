"""``python -m icedet``, which is also how torchrun starts the command."""

from icedet.cli.main import main

if __name__ == "__main__":
    main()
