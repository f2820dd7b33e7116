"""Camera views from radar, after GenRadar (Ditzel and Dietmayer). docs/imagine.md describes the method.

A batch of pictures is (B, size, size, 3), red first: uint8, or floats on the same scale.
"""
