import sys

from visionsub_apps.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
