"""What the rules in workflow/ import: job settings, manifests, resource estimates and workers."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A checkout is preferred, since an editable install freezes the bundled copy.
_IS_CHECKOUT = (_PACKAGE.parent / "workflow/rules/common.smk").exists()
WORKFLOW_ROOT = _PACKAGE.parent if _IS_CHECKOUT else _PACKAGE / "bundle"
SNAKEFILE = (WORKFLOW_ROOT / "workflow/Snakefile").as_posix()
