"""The errors and warnings that a program may want to tell apart."""


class ThreatWarning(UserWarning):
    """A threat probably does not say what was meant: it cannot cross a split, or the table does not quite fit it.

    Parameters
    ----------
    message : str
        What is amiss, and why.

    Examples
    --------
    >>> import warnings
    >>> from treeproof import ThreatWarning
    >>> warnings.simplefilter("error", ThreatWarning)  # or "ignore", if the threat is as it should be
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)


class IdleThreatWarning(ThreatWarning):
    """A threat, or one of its columns, cannot cross any split. A verdict of "robust" is then true, and says little.

    Parameters
    ----------
    message : str
        What cannot cross, and why.
    is_whole : bool, default False
        Whether that is so of the whole threat, and not just of one column.

    Examples
    --------
    >>> import warnings
    >>> from treeproof import IdleThreatWarning
    >>> warnings.simplefilter("ignore", IdleThreatWarning)  # in a sweep over radii, for which that is a result
    """

    def __init__(self, message: str, is_whole: bool = False) -> None:
        super().__init__(message)
        self.is_whole = is_whole


class UnsupportedModelError(TypeError):
    """A model cannot be converted to trees. An attack that only queries it may still work.

    Parameters
    ----------
    message : str
        The part of the model that is not supported.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from treeproof import UnsupportedModelError, as_ensemble
    >>> try:
    ...     as_ensemble(GaussianNB().fit([[0], [1]], [0, 1]))
    ... except UnsupportedModelError:
    ...     print("It has no trees.")
    It has no trees.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)
