"""The input files on which `features` times each feature, synthesized from one photograph."""

import json
from functools import cached_property

import cv2
import numpy as np

import sdrn
from benchmarks.performance.discovery import write_export
from benchmarks.robustness.modalities import simulate_modality
from common.datasets.demo import synthesize_moving_image
from common.geometry.contours import trace_components
from common.io.encoding import write_image
from common.io.tables import write_table

POINT_COUNT = 10_000
LESION_COUNT = 100
MAX_LESION_RADIUS_FRACTION = 0.02  # of the image's height
EXPORT_FILE_COUNT = 200
MAX_SIMULATION_HEIGHT_PX = 1500  # The modality simulation is slow, so its result is upsampled.
LANDMARK_FRACTIONS = ((0.3, 0.3), (0.7, 0.3), (0.7, 0.7), (0.3, 0.7))


class FeatureInputs:
    """The inputs for images of `height` px. Each is written to `directory` on first access."""

    def __init__(self, photograph, height, directory):
        directory.mkdir()
        self.directory = directory
        scale = height / len(photograph)
        self.fixed_pixels = cv2.resize(photograph, None, fx=scale, fy=scale)
        self.moving_pixels, self.transform = synthesize_moving_image(self.fixed_pixels)
        self.size = np.flip(self.fixed_pixels.shape[:2])
        self.fixed = self._write_image("fixed.jpg", self.fixed_pixels)
        self.moving = self._write_image("moving.jpg", self.moving_pixels)
        self.points = np.random.default_rng(0).uniform(0, self.size, (POINT_COUNT, 2))

    @cached_property
    def third(self):
        pixels, _ = synthesize_moving_image(self.fixed_pixels, strength=-1)
        return self._write_image("third.jpg", pixels)

    @cached_property
    def mirrored(self):
        return self._write_image("mirrored.jpg", self.fixed_pixels[:, ::-1])

    @cached_property
    def angiogram(self):
        scale = min(1, MAX_SIMULATION_HEIGHT_PX / self.size[1])
        pixels = cv2.resize(self.moving_pixels, None, fx=scale, fy=scale)
        pixels = simulate_modality(pixels, "early_angiogram", np.random.default_rng(0))
        return self._write_image("angiogram.jpg", cv2.resize(pixels, self.size.tolist()))

    @cached_property
    def label_pixels(self):
        pixels, rng = np.zeros(self.size[::-1], np.uint8), np.random.default_rng(0)
        for index in range(LESION_COUNT):
            center = np.rint(rng.uniform(0.25, 0.75, 2) * self.size).astype(int).tolist()
            radius = round(rng.uniform(0, MAX_LESION_RADIUS_FRACTION) * self.size[1])
            cv2.circle(pixels, center, radius, 1 + index % 2, cv2.FILLED)
        return pixels

    @cached_property
    def label_map(self):
        return self._write_image("labels.png", self.label_pixels)

    @cached_property
    def outlines(self):
        geometries = (
            {"type": "Polygon", "coordinates": [ring.tolist() for ring in rings]}
            for rings in trace_components(self.label_pixels > 0)
        )
        features = [{"type": "Feature", "geometry": item, "properties": {}} for item in geometries]
        path = self.directory / "outlines.geojson"
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        return path

    @cached_property
    def point_table(self):
        return self._write_table("points.csv", "x,y", self.points.tolist())

    @cached_property
    def landmarks(self):
        points = LANDMARK_FRACTIONS * self.size
        rows = np.hstack([self.transform.map_points(points), points]).tolist()
        return self._write_table("landmarks.csv", "x1,y1,x2,y2", rows)

    @cached_property
    def transform_file(self):
        self.transform.save(self.directory / "transform.npz")
        return self.directory / "transform.npz"

    @cached_property
    def pairs(self):
        rows = [[self.fixed.name, path.name] for path in (self.moving, self.third)]
        return self._write_table("pairs.csv", "fixed,moving", rows)

    @cached_property
    def visits(self):
        mask_name = self.label_map.name
        rows = [["A", self.fixed.name, 2020, mask_name], ["A", self.moving.name, 2022, mask_name]]
        return self._write_table("visits.csv", "eye,image,date,mask", rows)

    @cached_property
    def series_directory(self):
        sdrn.series(self.visits, self.directory / "series")
        return self.directory / "series"

    @cached_property
    def export_directory(self):
        write_export(self.directory, EXPORT_FILE_COUNT)
        return self.directory / "export"

    def _write_image(self, name, pixels):
        write_image(self.directory / name, pixels)
        return self.directory / name

    def _write_table(self, name, header, rows):
        write_table(self.directory / name, header.split(","), rows)
        return self.directory / name
