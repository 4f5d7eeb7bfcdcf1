#!/usr/bin/env python3
"""The kit's `./run`, on the build in this checkout: see docs/kit.md."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from kit.main import main

    sys.exit(main(report_name="gpu_report.md"))
