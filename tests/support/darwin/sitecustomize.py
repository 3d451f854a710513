"""Puts each Python process of a test on the macOS layer, once this directory is on PYTHONPATH."""

import darwin_switch

darwin_switch.patch_imports()
