from lucflow.stages.features import prepare_imagery
from lucflow.stages.job import job

with job(snakemake) as (layout, settings):
    prepare_imagery(layout, **settings)
