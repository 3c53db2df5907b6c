"""What the two commands' lines have in common."""

import argparse
import sys
from pathlib import Path


def parse(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, list[str]]:
    """The command's own options, and the arguments for `duplex serve`."""
    parser.add_argument("--json", type=output_path, metavar="PATH", help="write the figures there too")
    parser.epilog = "Arguments after -- go to `duplex serve`. The exit status is 1 if a target is missed."
    given = sys.argv[1:]
    split = given.index("--") if "--" in given else len(given)
    return parser.parse_args(given[:split]), given[split + 1 :]


def output_path(text: str) -> Path:
    """Checked at once, and not after minutes of measuring."""
    if (path := Path(text)).is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"'{text}' is not a file in a folder that exists")
    return path
