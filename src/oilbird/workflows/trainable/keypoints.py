from collections.abc import Sequence

from oilbird.workflows.config import Config
from oilbird.workflows.trainable import Material, Prepared, Source
from oilbird.workflows.trainable._drives import DriveOptions, Drives


class Options(DriveOptions):
    unsupervised: bool = False


def material(sources: Sequence[Source], config: Config, options: Options) -> Material:
    drives = Drives(sources, config, options.reference)
    drives.require_spinning()

    def prepare(progress: bool) -> Prepared:
        from oilbird.training.keypoints import KeypointsTask

        training, held, data = drives.split(drives.tracks(progress))
        return KeypointsTask(training, held, options.unsupervised), data

    return drives.material(prepare)
