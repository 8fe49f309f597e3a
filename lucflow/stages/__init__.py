"""What the workflow's scripts call: paths in, paths out. The packages mirror the .smk files.

A stage takes its settings, and as keywords the named inputs and outputs of its rule. An input that
the rule leaves empty is omitted. An output directory exists, and is empty.
"""
