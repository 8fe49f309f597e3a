from lucflow.stages.job import job
from lucflow.stages.score import score

with job(snakemake) as (layout, settings):
    score(layout, **settings)
