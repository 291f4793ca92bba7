version: 1
notice: A table and a threat beside the plan.
steps:
  - notebook: 08_audit
    datasets:
      - {dataset: loans.csv, target: outcome, threat_file: ../threats/box.yml}
    parameters: {harden: false}
  - notebook: 01_zoo
    datasets: [heart, {dataset: diabetes, radius: 0.05}]
    parameters: {n_rows: 5, hs: [0.2]}
