"""Train a model on a table with missing values, and prove whether the holes matter."""

from typing import TYPE_CHECKING, Any

from nullproof._core.lazy import load

if TYPE_CHECKING:
    from nullproof import diagnose as diagnose
    from nullproof import evaluate as evaluate
    from nullproof import impute as impute
    from nullproof import infer as infer
    from nullproof import plot as plot
    from nullproof._certify.audit import audit as audit
    from nullproof._certify.certificate import Certificate as Certificate
    from nullproof._certify.estimators import CertainLinearRegression as CertainLinearRegression
    from nullproof._certify.estimators import CertainLinearSVC as CertainLinearSVC
    from nullproof._certify.estimators import CertainLogisticRegression as CertainLogisticRegression
    from nullproof._certify.kernels.estimator import CertainSVC as CertainSVC
    from nullproof._core.errors import DataWarning as DataWarning
    from nullproof._core.errors import InputError as InputError
    from nullproof._table.read import read_table as read_table
    from nullproof._table.streams.scan import scan_table as scan_table
    from nullproof._workflows.check import CheckResult as CheckResult
    from nullproof._workflows.check import check as check

_HOMES = {
    "CertainLinearRegression": "_certify.estimators",
    "CertainLinearSVC": "_certify.estimators",
    "CertainLogisticRegression": "_certify.estimators",
    "CertainSVC": "_certify.kernels.estimator",
    "Certificate": "_certify.certificate",
    "CheckResult": "_workflows.check",
    "DataWarning": "_core.errors",
    "InputError": "_core.errors",
    "audit": "_certify.audit",
    "check": "_workflows.check",
    "diagnose": "",
    "evaluate": "",
    "impute": "",
    "infer": "",
    "plot": "",
    "read_table": "_table.read",
    "scan_table": "_table.streams.scan",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    return load(__name__, name, _HOMES)


def __dir__() -> list[str]:
    return __all__
