budget: 4
labels: rejected
rules:
  - conditions: {name: income, operator: less_than, value: 80}
    actions: {name: perturb_income, params: {increment: 2.5, cost: 1, max-budget: 3}}
  - conditions:
      all:
        - {name: job, operator: is_in, value: [casual, retired], optional: true}
        - any:
            - {name: income, operator: greater_than, value: 40}
            - {name: late, operator: equal_to, value: 0}
    actions: {name: perturb_job, params: {value: fixed, cost: 2}}
  - conditions: {name: late, operator: not_equal_to, value: 0}
    actions: {name: perturb_late, params: {increment: -1, cost: 3}}
