"""What Texas Instruments' mmWave boards and their tools write."""

from oilbird.formats.ti.boards import BOARDS, read_board
from oilbird.formats.ti.captures import AdcCapture, read_capture
from oilbird.formats.ti.profiles import Profile, read_profile
from oilbird.formats.ti.uart import UartLog

__all__ = ["BOARDS", "AdcCapture", "Profile", "UartLog", "read_board", "read_capture", "read_profile"]
