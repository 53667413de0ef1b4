"""Each runtime's own format, translated to native events. `base.py` says how to add one."""
