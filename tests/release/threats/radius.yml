ball: 4
