notice: >-
  This is a quick run, on one small dataset and a sample of Census, with few folds. It shows that everything works.
  Its intervals are wide, and its numbers are not the findings: for those, run the full plan.
steps:
  - notebook: 08_audit
    datasets: [census]
    parameters: {sample: 1000, harden: false}
  - notebook: 02_aada
    datasets: [heart]
    parameters: {n_folds: 2, lipschitz_rows: 1}
  - notebook: 07_robust_training
    datasets: [heart]
    parameters: {n_folds: 2, clean_weights: [0.0, 0.25, 1.0]}
  - notebook: 06_exact_attacks
    datasets: [heart]
    parameters: {attack_rows: 4}
  - notebook: 04_gbdt_census
    datasets: [census]
  - notebook: 03_lipschitz
    datasets: [heart]
    parameters: {n_rows: 4, models: [CART, AdaBoost, GradientBoosting]}
  - notebook: 05_ablation
    datasets: [heart]
    parameters: {n_folds: 2, ps: [5, 10], gammas: [0.1, 0.4]}
  - notebook: 01_zoo
    datasets: [heart]
    parameters: {n_rows: 20}
