"""The environment of `--sdm conda`: conda's Python, and in it the pinned libraries."""

import shlex
from pathlib import Path

from lucflow.core.files import compute_checksum, compute_fingerprint, write_text
from lucflow.workflow import WORKFLOW_ROOT

# immutables has no wheel, and pip would need a compiler.
_ENVIRONMENT = "channels: [conda-forge]\ndependencies: [python=3.15, immutables, pip]\n"


def write_environment_file(gpu: bool) -> str:
    """It is written here, as Snakemake copies it away from any file that it could refer to.

    Jobs import lucflow itself from where Snakemake does, so that both run the same code.
    """
    envs = WORKFLOW_ROOT / "envs"
    install = ["python", str(envs / "install.py"), "--libraries", "--gpu" if gpu else "--cpu"]
    script = (
        f"# For the pins {compute_checksum(envs / 'requirements.txt')}\n{shlex.join(install)}\n"
    )
    path = Path(f".snakemake/lucflow/{compute_fingerprint(_ENVIRONMENT + script)}.yaml").absolute()
    if not path.exists():
        write_text(path.with_suffix(".post-deploy.sh"), script)
        write_text(path, _ENVIRONMENT)
    return str(path).replace("{", "{{").replace("}", "}}")  # or they would be wildcards
