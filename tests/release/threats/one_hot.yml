box: {income: [-2, .inf]}
one_hot:
  - [owns, rents]
