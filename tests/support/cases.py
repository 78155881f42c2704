"""Small inputs modelled on faults reported against other tokenizers."""

import json
from pathlib import Path

ALL_CASES = list(map(json.loads, Path(__file__).with_name("cases.jsonl").read_bytes().splitlines()))
