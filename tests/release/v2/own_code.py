"""A user's own steps and classes. The recorded pickles name them by this module's path."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier


def tidy(X):
    return X.assign(income=np.log1p(X["income"].clip(0, 90)))


def by_lookup(X):
    return np.array([[min(value, 3)] for value in np.asarray(X)[:, 0]])


class Logged(DecisionTreeClassifier):
    def predict(self, X):
        return super().predict(X)
