import sys

from muxcore.cli import main

sys.exit(main())
