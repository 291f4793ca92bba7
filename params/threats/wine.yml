# A producer doctors a poor wine so that it passes for a good one. The steps, costs and conditions are those that
# Calzavara et al. went on to use for TREANT (gtolomei/treant, data/wine/attacks/attacks.json). Their table also has
# red wines, and ours only white ones.
version: 1
labels: [0]
budget: 120
rules:
  - conditions: {name: alcohol, operator: less_than, value: 11}
    actions: {name: perturb_alcohol, params: {increment: 0.5, cost: 20}}

  - conditions: {name: residual_sugar, operator: greater_than, value: 2}
    actions: {name: perturb_residual_sugar, params: {increment: -0.25, cost: 30}}

  - conditions: {name: volatile_acidity, operator: greater_than, value: 0.25}
    actions: {name: perturb_volatile_acidity, params: {increment: -0.1, cost: 30}}

  - conditions: {name: free_sulfur_dioxide, operator: greater_than, value: 25}
    actions: {name: perturb_free_sulfur_dioxide, params: {increment: -2, cost: 50}}
