# The paper's Tables 5 and 6: probability_summary.csv and summary.csv.
studies: [$LUCFLOW_REFERENCE_DATA/studies/pucallpa/paper.yaml]
seeds: [0, 1, 2]
