import numpy as np

from paperlib.experiments import folds, numeric_table


def test_each_row_is_tested_once_and_scaled_by_training_rows_alone():
    X, y = numeric_table("diabetes")
    made = folds(X.assign(number=np.arange(len(X))), y, 4)
    assert sum(len(fold.y_test) for fold in made) == len(X)
    for fold in made:
        np.testing.assert_allclose([fold.X_train.min(axis=0), fold.X_train.max(axis=0) - 1], 0, atol=1e-12)
        assert not set(fold.X_train[:, -1]) & set(fold.X_test[:, -1])
        assert abs(fold.y_test.mean() - y.mean()) < 0.01
    assert any(fold.X_test.max() > 1.01 for fold in made)


def test_unscaled_folds_hold_the_same_rows_in_the_table_s_own_units():
    X, y = numeric_table("diabetes")
    for scaled, own in zip(folds(X, y, 3), folds(X, y, 3, scaled=False), strict=True):
        low, high = own.X_train.min(), own.X_train.max()
        np.testing.assert_allclose((own.X_test - low) / (high - low), scaled.X_test, atol=1e-12)
        assert own.with_test_rows(2).X_test.equals(X.loc[own.X_test.index[[0, -1]]])
