"""The few choices that the visual odometry leaves open."""

from pydantic import BaseModel, ConfigDict, Field


class VisualSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    tracks: int = Field(default=800, ge=100, le=5000)
    """How many points to follow. Time per frame grows in proportion."""
    window: int = Field(default=8, ge=3, le=30)
    """How many keyframes each bundle adjustment moves."""
    self_calibrate: bool = True
    """Refine the focal length, the principal point and the distortion while moving."""
    seed: int = Field(default=0, ge=0)
    """Chooses among equally good points. One seed always gives one result."""
