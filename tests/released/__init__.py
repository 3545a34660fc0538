"""Records of what releases offered and stored, and the scripts that update them."""

import sys
from pathlib import Path

# The scripts run without pytest, which otherwise adds this folder.
sys.path.append(str(Path(__file__).parents[1] / "support"))
