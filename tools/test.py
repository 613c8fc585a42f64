"""``expand-mm test``, for a checkout that is not installed."""

import sys
from pathlib import Path

if __name__ == '__main__':
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from expand_mm.cli import main

    main(['test', *sys.argv[1:]])
