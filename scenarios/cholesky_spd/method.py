"""The settings of the `cholesky-spd` scenario."""

from typing import Annotated, ClassVar, Literal, get_args

from pydantic import Field

from ...harness.methods import Experiment

Arm = Literal["euclidean", "log-euclidean", "affine-invariant", "pyriemann-log-cholesky", "log-cholesky", "pcm", "bwcm"]
_Theta = Annotated[float, Field(gt=0, le=4)]


class CholeskySpd(Experiment):
    """Compares metrics on SPD matrices: how they classify and interpolate your matrices, their stability and speed."""

    needs_float64: ClassVar[bool] = True
    extra: ClassVar[str] = "cholesky-spd"

    arms: list[Arm] = Field(default=list(get_args(Arm)), min_length=1)
    """The first four are pyriemann's."""
    data: str | None = None
    """An npz file. By default, covariance descriptors of scikit-learn's digits."""
    matrices: str = "cov"
    """Its array of shape (cases, n, n)."""
    signals: str | None = None
    """In place of `matrices`, its array of shape (cases, channels, time), whose covariances are taken."""
    labels: str = "label"
    """Its array of classes, as numbers or names."""
    groups: str | None = None
    """Its array of recordings or subjects, none of which is then both learned and tested."""
    folds: int = Field(default=3, ge=2)
    """Folds of cross-validation."""
    shrinkage: float = Field(default=0, ge=0, lt=1)
    """The share by which each matrix is moved toward a multiple of the identity, which mends singular ones."""
    theta: _Theta = 0.5
    """The power of PCM and BWCM."""
    other_thetas: list[_Theta] = Field(default=[0.15, 1, 1.5])
    """Further powers, for which stability and the nearest mean are measured."""
    blocks: int = Field(default=1, ge=0, le=10)
    """Residual blocks in the deeper classifier. With 0 it is left out."""
    steps: int = Field(default=100, ge=1)
    """Optimizer steps of each classifier."""
    batch_size: int = Field(default=30, ge=1)
    """Matrices in a step."""
    learning_rate: float = Field(default=0.01, gt=0)
    """AMSGrad's rate."""
    SMALLNESS: ClassVar[tuple[float, ...]] = (1e-1, 1e-3, 1e-5, 1e-10)
    """The factors by which the stability test scales one diagonal entry."""
    trials: int = Field(default=2000, ge=1)
    """Random 3 by 3 geodesics for each of those."""
    timed_sizes: list[Annotated[int, Field(ge=2, le=1024)]] = Field(default=[16, 64])
    """The sizes of matrix that are timed."""
