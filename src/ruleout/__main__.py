"""`python -m ruleout` is the `ruleout` command."""

import sys

from ruleout._cli import main

if __name__ == "__main__":
    sys.exit(main())
