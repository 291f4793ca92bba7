version: 1
changes:
  income: {up: 10%, step: 0.5, cost: 1, if_missing: [20, 90]}
  late: {down: 2, min: 0, unit_cost: 0.5}
  job: {to: [fixed], cost: 2}
derived:
  strain: round(late / income, 3)
require:
  - income <= 80 or late == 0 or not missing(income)
max_changes: 2
budget: 3
labels: [rejected]
