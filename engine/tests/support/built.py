"""Settings for small models of the optional libraries, and for steps whose arguments differ between versions."""

import inspect

from sklearn import calibration
from sklearn.preprocessing import KBinsDiscretizer

CATBOOST = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
CALIBRATIONS = ["sigmoid", "isotonic"] + ["temperature"] * hasattr(calibration, "_TemperatureScaling")


def bins(count, encode="ordinal"):
    has_method = "quantile_method" in inspect.signature(KBinsDiscretizer).parameters
    return KBinsDiscretizer(count, encode=encode, **{"quantile_method": "linear"} if has_method else {})
