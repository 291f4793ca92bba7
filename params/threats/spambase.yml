# A spammer tones a message down. The costs and the last two rules are from the repository of Calzavara et al.
# (gtolomei/treant, data/spam/attacks/attacks.json). Its first three rules are for the same columns as ours, but take
# steps of 1, 0.5 and 0.1, and only from above those values, which few messages are. Ours take steps of 0.1 until at most
# 0.1 is left. We leave out its rule for the word "hp", which marks honest mail. The budget is the one for Wine.
version: 1
labels: [1]
budget: 120
rules:
  - conditions: {name: char_exclamation, operator: greater_than, value: 0.1}
    actions: {name: perturb_char_exclamation, params: {increment: -0.1, cost: 15}}

  - conditions: {name: word_remove, operator: greater_than, value: 0.1}
    actions: {name: perturb_word_remove, params: {increment: -0.1, cost: 15}}

  - conditions: {name: char_dollar, operator: greater_than, value: 0.1}
    actions: {name: perturb_char_dollar, params: {increment: -0.1, cost: 15}}

  - conditions: {name: capitals_mean, operator: greater_than, value: 5}
    actions: {name: perturb_capitals_mean, params: {increment: -1, cost: 30}}

  - conditions: {name: capitals_total, operator: greater_than, value: 400}
    actions: {name: perturb_capitals_total, params: {increment: -50, cost: 30}}
