"""Where the benchmark finds its programs and leaves its results."""

from harness.places import ROOT

PEERS = ROOT / "bench" / "peers"
OUTPUT = ROOT / "build-bench"
