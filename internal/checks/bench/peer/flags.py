"""The flags of Hearth's server that mean something to ADK too. The others are ignored."""

import argparse
import os

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--store", default=os.environ["HEARTH_STORE"])
parser.add_argument("--no-summaries", action="store_true")
flags, _ = parser.parse_known_args()
