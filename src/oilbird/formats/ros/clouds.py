"""The columns of the three message types that carry radar detections."""

from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.limits import check_points
from oilbird.formats.points.columns import Columns, has_doppler

CLOUD_TYPES = ("PointCloud2", "PointCloud", "RadarScan")
_NUMBER_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), start=1))


def cloud_columns(cloud: Any) -> Columns:
    if hasattr(cloud, "returns"):
        return _attributes(cloud.returns, "range", "azimuth", "elevation", "doppler_velocity", "amplitude")
    if hasattr(cloud, "channels"):
        return _from_channels(cloud)
    order = ">" if cloud.is_bigendian else "<"
    shape = cloud.height, cloud.width
    check_points("a cloud", cloud.height * cloud.width)
    # Some drivers leave row_step at zero.
    strides = max(cloud.row_step, cloud.width * cloud.point_step), cloud.point_step
    fields = [field for field in cloud.fields if field.datatype in _NUMBER_TYPES]
    if not all(shape):
        return {field.name: np.zeros(0) for field in fields}
    try:
        return {
            f.name: np.ndarray(
                shape, order + _NUMBER_TYPES[f.datatype], cloud.data, f.offset, strides
            ).ravel()
            for f in fields
        }
    except (TypeError, ValueError):
        raise InputError(f"{len(cloud.data)} bytes do not hold its {shape[0] * shape[1]} points") from None


def _from_channels(cloud: Any) -> Columns:
    channels = {each.name: each.values for each in cloud.channels if len(each.values) == len(cloud.points)}
    if cloud.channels and not cloud.channels[0].name and not has_doppler(channels):  # as Oculii's driver does
        channels["doppler"] = cloud.channels[0].values
    if any(len(values) != len(cloud.points) for values in channels.values()):
        raise InputError("its channels and its points differ in number")
    return channels | _attributes(cloud.points, "x", "y", "z")


def _attributes(items: list[Any], *names: str) -> dict[str, Any]:
    return {name: np.array([getattr(item, name) for item in items], float) for name in names}
