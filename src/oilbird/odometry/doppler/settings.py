"""The few choices that the point-radar odometry leaves open."""

from pydantic import BaseModel, ConfigDict


class DopplerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    use_map: bool = True
    """Match each scan to the local map. Without it, only Doppler and the IMU move the pose."""
    wheeled: bool | None = None
    """Whether the body has an axle that does not slide sideways. None decides from the motion."""
    self_calibrate: bool = True
    """Refine the radars' mounting angles, and their delay against the IMU, while driving."""
