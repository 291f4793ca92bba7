# Long jobs come first, so that the cores finish together. The paper shows each notebook on its first dataset.
steps:
  - notebook: 04_gbdt_census
    datasets: [census, {dataset: spambase, budgets: [60, 120]}, {dataset: wine, budgets: [60, 120]}]
    parameters:
      seeds: [0, 1, 2, 3, 4]
      n_rows: null
      n_trees: 500
      leaves: [12, 24]
      penalties: [0, 10]
      alphas: [0.25, 0.5, 0.75, 1]
      n_rounds: 16
      compiled: true
  - notebook: 06_exact_attacks
    datasets: &aada [diabetes, drug, ionosphere, heart, mammo, cancer]
    parameters: {folds_run: 10, attack_rows: 15, milp_rows: 2, valid_folds: 5}
  - notebook: 07_robust_training
    datasets: [diabetes, spambase, phoneme, wine, drug, heart, cancer, ionosphere]
    parameters: {tune: true, metric: accuracy}
  - notebook: 11_all_inputs
    datasets: [census]
    parameters: {seeds: [0, 1, 2, 3, 4], n_rows: null, n_trees: 60, n_leaves: 12, lipschitz_rows: 30, max_nodes: 500000}
  - notebook: 06b_rare_class
    datasets: [mammography]
    parameters: {n_folds: 5, n_rows: null, models: null}
  - notebook: 10_anchors
    datasets: *aada
    parameters: {n_folds: 5, models: null}
  - notebook: 09_transfer
    datasets: *aada
    parameters: {n_folds: 5}
  - notebook: 05_ablation
    datasets: *aada
    parameters: {ps: [5, 10, 20], gammas: [0.1, 0.2, 0.3, 0.4, 0.5]}
  - notebook: 02_aada
    datasets: *aada
    parameters: {n_folds: 10, lipschitz_rows: 8}
  - notebook: 03_lipschitz
    datasets: *aada
    parameters: {n_rows: 15, compiled: true}
  - notebook: 08_audit
    datasets: [census]
  - notebook: 01_zoo
    datasets: [heart]
