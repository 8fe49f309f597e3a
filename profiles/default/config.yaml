# Snakemake lets this profile override the user's, so it sets `cores` only if they gave no limit.
__use_yte__: true
__definitions__:
  - from lucflow.workflow.options import has_core_limit
?if not has_core_limit():
  cores: all
scheduler: greedy
logger: lucflow
quiet: [rules, host]
rerun-incomplete: true
# lucflow locks each results directory itself, with locks that do not outlive a killed run.
nolock: true
# A scenario that fails does not stop the others.
keep-going: true
