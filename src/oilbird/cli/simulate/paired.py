from pathlib import Path


def command(folder: Path, /, *, seed: int = 0, site: int = 0, seconds: float = 900.0) -> None:
    """Pedestrians and cars in a yard, as a DCA1000 capture and camera images.

    Parameters
    ----------
    folder
        A new or empty folder.
    seed
        Chooses the traffic and the noise.
    site
        Chooses the yard and the antennas' errors. A model holds for one site.
    seconds
        How long to record, at 5 frames and 0.4 MB a second. A new scene begins every 3 s.
    """
    from oilbird.simulate.paired import PairedScenes, write_scenes
    from oilbird.workflows.progress import progress_bar

    scenes = PairedScenes(seed, site=site, seconds=seconds)
    with progress_bar("Simulating", len(scenes), True) as advance:
        write_scenes(scenes, folder, advance)
    print(f"Wrote {len(scenes)} radar frames and their camera images to {folder}")
