"""The smallest model that has something to verify."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier


def stump(low, high, dtype=float):
    return DecisionTreeClassifier().fit(np.array([[low], [high]], dtype), ["no", "yes"])
