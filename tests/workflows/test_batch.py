"""Batches on real Dask schedulers."""

import csv
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from driving import short_drive

import oilbird
from oilbird.cli import main
from oilbird.report.batch import medians
from oilbird.simulate import RadarModel, write_boreas
from oilbird.workflows.cluster import cluster, spread

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")
COMMAND = Path(sys.executable).with_name("oilbird")


@pytest.fixture(scope="module")
def drives(tmp_path_factory):
    """Two of one name, down the same street."""
    folders = [tmp_path_factory.mktemp("in") / "=1+1 <b>é" for _ in range(2)]
    for seed, folder in enumerate(folders):
        write_boreas(short_drive(radar=RadarModel(bins=1200), start_speed=10, length_m=90, seed=seed), folder)
    return folders


@pytest.fixture(scope="module")
def scheduler():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as local:
        yield local


def statuses(result):
    return [row["status"] for row in result.rows]


def test_a_grid_is_compared_and_only_what_changed_runs_again(drives, scheduler, tmp_path):
    drives = [shutil.copytree(drive, tmp_path / str(k) / drive.name) for k, drive in enumerate(drives)]
    configs, out = [tmp_path / "gyro.toml", tmp_path / "radar.toml"], tmp_path / "out"
    configs[0].write_text("")
    configs[1].write_text("imu = false")

    def run(*recordings, **flags):
        return oilbird.batch(recordings, out, configs=configs, scheduler=scheduler.scheduler_address, **flags)

    first = run(*drives, tmp_path / "absent", merge=True)
    assert statuses(first) == ["done"] * 4 + ["failed"] * 2
    alone = oilbird.run(drives[1], tmp_path / "alone", imu=False)
    assert first.rows[3]["ate_m"] == alone.evaluation.ate_m != first.rows[2]["ate_m"]
    assert "joins 2 of 2" in first.notes[0]
    assert len(oilbird.Map.load(out / "merged/radar").submaps) > len(oilbird.Map.load(alone.folder).submaps)
    with (out / "comparison.csv").open(encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    assert [row["recording"] for row in table[::2]] == ["'=1+1 <b>é", "'=1+1 <b>é_2", "absent"]
    assert float(table[3]["ate_m"]) == alone.evaluation.ate_m
    assert "<b>é" not in (out / "report.html").read_text(encoding="utf-8")

    again = run(*drives[::-1])
    assert statuses(again) == ["unchanged"] * 4
    assert again.rows[1] == first.rows[3] | {"status": "unchanged"}
    configs[1].write_text("imu = false\nloops = false")
    (out / "runs" / drives[0].name / "gyro/poses_kitti.txt").unlink()
    assert statuses(run(*drives)) == ["done", "done", "unchanged", "done"]
    next(drives[1].glob("radar/*.png")).write_bytes(b"damaged")
    assert statuses(run(*drives)) == ["unchanged", "unchanged", "done", "done"]


def test_a_killed_worker_loses_nothing(drives, scheduler, tmp_path):
    with distributed.Client(scheduler, set_as_default=False) as client:
        before = set(client.run(os.getpid).values())
        command = [COMMAND, "batch", *drives, "-o", tmp_path, "--scheduler", scheduler.scheduler_address]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            while len(list(tmp_path.glob("runs/*/default/unfinished"))) < 2:
                assert process.poll() is None
                time.sleep(0.005)
            os.kill(min(before), signal.SIGKILL)
            assert "2 done" in process.communicate(timeout=120)[0]
        client.wait_for_workers(2, timeout=60)
        assert len(before & set(client.run(os.getpid).values())) == 1
    for drive, folder in zip(drives, sorted(tmp_path.glob("runs/*/default")), strict=True):
        assert len((folder / "poses_tum.txt").read_text().splitlines()) == oilbird.open(drive).scan_count


def test_the_local_cluster_is_private_and_outlives_a_job_that_kills_workers():
    def listening():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {c.laddr for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN}

    def job(number):
        if number == 1:
            os._exit(1)
        return 6 // number

    before, dask = listening(), pytest.importorskip("dask")
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), cluster(None, 1) as client:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        assert client.scheduler.address.startswith("tls://")
        results = dict(spread(client, job, range(4)))
    assert [type(results[number]) for number in (0, 1)] == [ZeroDivisionError, distributed.KilledWorker]
    assert (results[2], results[3]) == (3, 2)


def test_a_lost_scheduler_fails_only_what_is_left(monkeypatch):
    monkeypatch.setattr("oilbird.workflows.cluster.CONNECT_WITHIN_S", 1)
    options = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as local,
        cluster(local.scheduler_address, 0) as client,
    ):
        results = spread(client, abs, range(-9, 0))
        first = next(results)
        local.close()
        rest = dict(results)
    assert first[1] == 9 - first[0]
    assert len(rest) == 8
    assert isinstance(rest[8], ConnectionError)


def test_other_peoples_folders_and_bad_settings_are_refused_at_once(drives, tmp_path, capsys):
    (tmp_path / "thesis.tex").write_text("loops = 7")
    for flags, cause in [
        (["-o", tmp_path], "thesis.tex"),
        (["-o", tmp_path / "out", "--config", tmp_path / "thesis.tex"], "loops"),
        (["-o", drives[0].parent], "is inside"),
    ]:
        assert main(list(map(str, ["batch", drives[0], *flags]))) == 1
        assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_failing_on_a_hard_drive_does_not_improve_a_median():
    def row(recording, settings, ate):
        figures = dict.fromkeys(["ate_m", "drift_percent", "estimator_ms", "scans", "tracked"], ate)
        return {"recording": recording, "settings": settings, "status": "done" if ate else "failed"} | figures

    table = medians([row("easy", "a", 1), row("hard", "a", 9), row("easy", "b", 2), row("hard", "b", None)])
    assert [(row["ate_m"], row["failed"], row["scored"]) for row in table] == [(1, 0, 1), (2, 1, 1)]
