"""An independent account of kernel SVMs, which shares no code with the bounds."""

from dataclasses import dataclass
from itertools import product

import clarabel
import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Reference:
    kernel: str
    gamma: float = 0.7
    degree: int = 3
    coef0: float = 0.0
    layers: int = 1

    def gram(self, A, B):
        A, B = np.asarray(A, np.longdouble)[:, None], np.asarray(B, np.longdouble)[None]
        if self.kernel == "rbf":
            return np.exp(-self.gamma * np.sum((A - B) ** 2, axis=2)).astype(float)
        dots = np.sum(A * B, axis=2)
        if self.kernel == "poly":
            return ((self.gamma * dots + self.coef0) ** self.degree).astype(float)
        # Lagrange's identity gives the sine, and with it small angles.
        wedge = A[..., None] * B[..., None, :] - B[..., None] * A[..., None, :]
        angle = np.arctan2(np.sqrt(np.sum(wedge**2, axis=(2, 3)) / 2), dots) / np.pi
        angle = np.where(A.any(axis=2) & B.any(axis=2), angle, 0.5)
        for _ in range(self.layers - 1):
            angle = np.arccos(1 - angle) / np.pi
        return (1 - angle).astype(float)

    def loss(self, model, X, y):
        points, coef = model.support_vectors_, model.dual_coef_[0]
        scores = self.gram(X, points) @ coef + model.intercept_[0]
        hinge = np.maximum(1 - y * scores, 0).sum()
        return coef @ self.gram(points, points) @ coef / 2 + model.C * hinge

    def optimum(self, X, y, caps):
        """The least objective, with each row's hinge loss weighted by its cap."""
        n, settings = len(y), clarabel.DefaultSettings()
        settings.verbose = False
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
        solution = clarabel.DefaultSolver(
            sparse.csc_matrix(np.triu(self.gram(X, X) * np.outer(y, y))),
            -np.ones(n),
            sparse.csc_matrix(np.vstack([y, np.eye(n), -np.eye(n)])),
            np.concatenate([[0.0], np.broadcast_to(caps, n), np.zeros(n)]),
            [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(2 * n)],
            settings,
        ).solve()
        assert "Solved" in str(solution.status)
        return -solution.obj_val

    def regret(self, model, X, y, values):
        X = self.filled(X, values)
        return self.loss(model, X, y) - self.optimum(X, y, model.C)

    def forced(self, C, X, y, witnesses):
        """The least regret that any model can have on all of the witnesses: one conic program."""
        tables = [self.filled(X, witness) for witness in witnesses]
        rows, n, k = np.vstack(tables), len(y), len(tables)
        values, vectors = np.linalg.eigh(self.gram(rows, rows))
        features = vectors[:, values > 1e-13] * np.sqrt(values[values > 1e-13])
        d, signs = features.shape[1], np.tile(y, k)[:, None]
        # The variables are w, the intercept, each row's hinge, and the largest excess.
        A = sparse.bmat(
            [
                [-signs * features, -signs, -sparse.eye(n * k), None],
                [None, None, -sparse.eye(n * k), None],
                [None, None, C * np.kron(np.eye(k), np.ones(n)), -np.ones((k, 1))],
            ],
            format="csc",
        )
        b = np.r_[-np.ones(n * k), np.zeros(n * k), [self.optimum(T, y, C) for T in tables]]
        P = sparse.diags(1.0 * (np.arange(A.shape[1]) < d), format="csc")
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        cones = [clarabel.NonnegativeConeT(len(b))]
        return (
            clarabel.DefaultSolver(P, np.eye(A.shape[1])[-1], A, b, cones, settings).solve().obj_val
        )

    def check(self, model, X, y, repairs=None):
        """Hold every claim of the certificate against a grid of repairs and its own witnesses."""
        proof = model.certificate_
        slack = 2e-7 * proof.baseline_loss
        if repairs is None:
            points = max(round(40 ** (1 / len(proof.bounds.low))), 3)
            repairs = product(*np.linspace(*proof.bounds, points).T)
        regrets = [self.regret(model, X, y, values) for values in [*proof.witnesses, *repairs]]
        assert max(regrets) <= proof.regret_upper + slack
        assert regrets[0] >= proof.regret_lower - slack
        for witness in proof.witnesses:
            assert np.all((proof.bounds.low <= witness) & (witness <= proof.bounds.high))
        if proof.unavoidable_regret > 0:
            assert self.forced(model.C, X, y, proof.witnesses) >= proof.unavoidable_regret - slack

    @staticmethod
    def filled(X, values):
        X = np.array(X, dtype=float)
        X[np.isnan(X)] = values
        return X


KERNELS = {
    "rbf": Reference("rbf"),
    "cubic": Reference("poly"),
    "quadratic": Reference("poly", degree=2, coef0=1.0),
    "arccos": Reference("arccos"),
    "layered": Reference("arccos", layers=2),
}
