notice: >-
  This is a smoke test. It runs every notebook on one small dataset or a sample of Census, with few folds, only to show
  that everything works. Its numbers are not findings, and it draws no verdict. For the findings, run `paperlib paper`.
steps:
  - notebook: 08_audit
    datasets: [census]
    parameters: {sample: 1000, harden: false}
  - notebook: 02_aada
    datasets: [heart]
    parameters: {n_folds: 2, lipschitz_rows: 1, models: [CART, GradientBoosting, XGBoost, GROOT]}
  - notebook: 07_robust_training
    datasets: [heart]
    parameters: {n_folds: 2, metric: accuracy, clean_weights: [0.0, 0.25, 1.0]}
  - notebook: 06_exact_attacks
    datasets: [heart]
    parameters: {attack_rows: 4, models: [CART, GradientBoosting]}
  - notebook: 04_gbdt_census
    datasets: [census]
    parameters: {n_rows: 1500, n_trees: 10, penalties: [10], alphas: [0.5], budgets: [15, 300], n_rounds: 1}
  - notebook: 11_all_inputs
    datasets: [census]
    parameters: {n_rows: 1000, n_trees: 5, n_leaves: 4, require: [], lipschitz_rows: 1, max_nodes: 2000}
  - notebook: 09_transfer
    datasets: [heart]
    parameters: {models: [CART, XGBoost, MLP]}
  - notebook: 10_anchors
    datasets: [heart]
    parameters: {n_anchors: 3, models: [CART]}
  - notebook: 03_lipschitz
    datasets: [heart]
    parameters: {n_rows: 4, models: [CART, AdaBoost, GradientBoosting]}
  - notebook: 05_ablation
    datasets: [heart]
    parameters: {n_folds: 2, ps: [5, 10], gammas: [0.1, 0.4]}
  - notebook: 06b_rare_class
    datasets: [mammography]
    parameters: {n_rows: 200, models: [CART]}
  - notebook: 01_zoo
    datasets: [heart]
    parameters: {n_rows: 20}
