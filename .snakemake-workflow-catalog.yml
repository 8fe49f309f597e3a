usage:
  mandatory-flags:
    desc: >-
      Install lucflow where Snakemake is, with `pip install` and this repository's git URL.
      `lucflow init` then writes study.yaml from a folder of maps. lucflow's own records decide
      which jobs run, so the other flags turn off Snakemake's triggers.
    flags: --configfile study.yaml --rerun-triggers mtime --ignore-incomplete --nolock
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
