"""Each stage's settings, in a class named after it. The stages themselves are slow to import.

Two attributes are optional. `files` lists the source files that the settings name, and
`executed_models` the models that the stage trains or runs.

The manifests store the field names. To rename one of a cached rule's, add a migration to
`lucflow.core.migrations`.
"""
