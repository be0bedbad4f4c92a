"""Where the programs under test are. FRESHET_BUILD names another build folder."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("FRESHET_BUILD", "build-test")
FRESHET = BUILD / "freshet"
FRESHETD = BUILD / "freshetd"
