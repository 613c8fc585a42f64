"""``expand-mm train`` with the whole log, as the stock scripts print it. It needs no installation."""

import sys
from pathlib import Path

if __name__ == '__main__':
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from expand_mm.cli import main

    main(['train', '--verbose', *sys.argv[1:]])
