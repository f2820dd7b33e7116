"""The few choices that the spinning-radar odometry leaves open."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class SpinningSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    min_range_m: float = Field(default=3.0, ge=0)
    """Nearer returns are the vehicle itself."""
    max_range_m: float = Field(default=120.0, gt=0, le=500)
    threshold_sigmas: float = Field(default=3.0, gt=0)
    """How far a return must stand above the noise of its beam."""
    max_points: int = Field(default=2000, ge=50)
    """The strongest are kept. Time per scan grows in proportion."""
    cell_m: float = Field(default=0.25, ge=0.1, le=1)
    memory_m: float = Field(default=50.0, ge=5)
    """The distance driven over which the local map fades to a third."""
    linear_jerk: float = Field(default=2.0, gt=0)
    """m/s³/√Hz: how abruptly the vehicle can change its acceleration."""
    angular_jerk: float = Field(default=0.5, gt=0)
    """rad/s³/√Hz."""
    self_calibrate: bool = True
    """Refine the Doppler constant, the range offset and the encoder error while driving."""

    @model_validator(mode="after")
    def _ranges_are_ordered(self) -> Self:
        if self.min_range_m >= self.max_range_m:
            raise ValueError("min_range_m must be less than max_range_m")
        return self
