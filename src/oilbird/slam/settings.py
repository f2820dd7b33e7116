"""Everything that changes what an estimator does."""

from pydantic import BaseModel, ConfigDict

from oilbird.odometry.doppler.settings import DopplerSettings
from oilbird.odometry.spinning.settings import SpinningSettings


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    loops: bool = True
    imu: bool = True
    spinning: SpinningSettings = SpinningSettings()
    doppler: DopplerSettings = DopplerSettings()
