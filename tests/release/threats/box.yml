version: 1
box:
  income: [0, 1e1]
  late: [-1, 0]
  job: [fixed]
labels: [rejected]
