"""The entry to workflow/Snakefile that finds profiles/default from any working directory."""


include: "workflow/Snakefile"


# Snakemake ignores the default target of an included file.
rule default:
    localrule: True
    input:
        rules.all.input,
