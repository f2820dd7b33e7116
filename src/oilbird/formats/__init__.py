"""Files to and from Oilbird's types, one module per format. No later layer knows a data set's name."""

from oilbird.formats.readers import Reader, open_recording
from oilbird.formats.recording import Recording, Request

__all__ = ["Reader", "Recording", "Request", "open_recording"]
