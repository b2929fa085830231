import sys

from gtbench.cli.main import main

sys.exit(main())
