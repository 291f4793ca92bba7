"""An executable paper on the adversarial robustness of decision trees. It also offers every name of `treeproof`."""

import logging
from typing import TYPE_CHECKING, Any

import lazy_loader

import treeproof
from paperlib import stored

if TYPE_CHECKING:
    from paperlib.datasets import load_dataset as load_dataset
    from paperlib.lipschitz import local_lipschitz as local_lipschitz
    from treeproof import *  # noqa: F403

# Names are imported on first use, because the libraries behind them take seconds to load.
_load, _, _OWN = lazy_loader.attach(
    __name__, ["attacks", "defences"], {"datasets": ["load_dataset"], "lipschitz": ["local_lipschitz"]}
)
__all__ = sorted({*_OWN, *dir(treeproof)})


def __getattr__(name: str) -> Any:
    return getattr(treeproof, name) if name in __all__ and name not in _OWN else _load(name)


def __dir__() -> list[str]:
    return list(__all__)


def _pass_on(record: logging.LogRecord) -> bool:
    """The notice that code is being compiled comes under this package's name, which its users' settings refer to."""
    logging.getLogger("paperlib.compiled").warning(record.msg)
    return False


logging.getLogger("treeproof.compiled").addFilter(_pass_on)
stored.install()
