import sys

from gdpnet.cli import main

if __name__ == "__main__":
    sys.exit(main())
