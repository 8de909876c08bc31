import sys

from headwater_pipeline.cli.main import main

sys.exit(main())
