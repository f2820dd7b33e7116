"""Everything that changes what an estimator does."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from oilbird.odometry.doppler.settings import DopplerSettings
from oilbird.odometry.spinning.settings import SpinningSettings
from oilbird.odometry.visual.settings import VisualSettings


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    loops: bool = True
    imu: bool = True
    features: str | None = None
    """orb, alike-t, alike-n, aliked-t16 or an ONNX file. None is a map's own, or else orb."""
    model: Path | None = None
    """The folder with a learned feature's weights."""
    spinning: SpinningSettings = SpinningSettings()
    doppler: DopplerSettings = DopplerSettings()
    visual: VisualSettings = VisualSettings()
