"""CellVoyager folders with generated pixels, and the wells that they should become."""

import re
import shutil
import zlib
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import imagecodecs
import numpy as np
import tifffile

NAMESPACE = "http://www.yokogawa.co.jp/BTS/BTSSchema/1.0"
#: The camera of the folders that `make` writes. A field is 12 by 16 micrometres.
FIELD, PIXEL = (24, 32), 0.5


def elements(path, name):
    """The attributes of each element with that name, and its text as "file"."""
    found = ElementTree.parse(path).iter(f"{{{NAMESPACE}}}{name}")
    return [{key.split("}")[1]: value for key, value in it.items()} | {"file": it.text} for it in found]


def picture(name, shape):
    """Non-zero pixels whose values depend on their file and their position."""
    y, x = (np.arange(length, dtype="uint16") for length in shape)
    return 1 + (np.uint16(zlib.crc32(name.encode()) % 40_000) + 7 * y[:, None] + x)


def grid(wells=((2, 3),), fields=(2, 2), channels=2, planes=2, step=(12, 16)):
    """Records of fields that lie `step` micrometres apart."""
    return [
        {"Row": row, "Column": column, "FieldIndex": y * fields[1] + x + 1, "Ch": c + 1, "ZIndex": z + 1}
        | {"X": x * step[1] - 5.5, "Y": 9.1 - y * step[0], "Z": 2.0 * z}
        for row, column in wells
        for y, x, c, z in np.ndindex(*fields, channels, planes)
    ]


def make(folder, records, suffix="tif", names=("DAPI", "GFP"), title="a_plate#1"):
    def element(name, attributes, inner=""):
        spelled = " ".join(f'bts:{key}="{value}"' for key, value in attributes.items())
        return f"<bts:{name} {spelled}>{inner}</bts:{name}>\n"

    def document(file, root, attributes, inner):
        text = element(root, attributes, inner).replace(" ", f' xmlns:bts="{NAMESPACE}" ', 1)
        (folder / file).write_text('<?xml version="1.0" encoding="utf-8"?>\n' + text)

    def record(number, given):
        given = {"Type": "IMG", "TimePoint": 1, "file": f"image {number}.{suffix}", **given}
        text = escape(given.pop("file"))
        return element("MeasurementRecord", given, text)

    folder.mkdir(parents=True, exist_ok=True)
    document("MeasurementData.mlf", "MeasurementData", {}, "".join(record(*it) for it in enumerate(records)))
    camera = {"HorizontalPixelDimension": PIXEL, "VerticalPixelDimension": PIXEL, "InputBitDepth": 16}
    camera |= {"VerticalPixels": FIELD[0], "HorizontalPixels": FIELD[1]}
    cameras = "".join(element("MeasurementChannel", {"Ch": ch, **camera}) for ch in range(1, 6))
    plate = {"Title": title, "RowCount": 8, "ColumnCount": 12, "MeasurementSettingFileName": "a.mes"}
    document("MeasurementDetail.mrf", "MeasurementDetail", plate, cameras)
    channels = [{"Ch": ch + 1, "Target": name, "Color": f"#FF00{ch}0FF"} for ch, name in enumerate(names)]
    document("a.mes", "MeasurementSetting", {}, "".join(element("Channel", it) for it in channels))
    return Folder(folder).with_pictures()


def sample(folder, mlf, mrf, shrink=1):
    """A public sample's metadata with generated pixels, as from a camera that is `shrink` times as coarse."""

    def coarser(match):
        is_count = match[1].endswith("Pixels")
        return f'{match[1]}="{int(match[2]) // shrink if is_count else float(match[2]) * shrink}"'

    folder.mkdir()
    shutil.copyfile(mlf, folder / "MeasurementData.mlf")
    for settings in mlf.parent.glob("*.mes"):
        shutil.copyfile(settings, folder / settings.name)
    detail = re.sub(r'(alPixels|alPixelDimension)="([\d.]+)"', coarser, mrf.read_text("utf-8"))
    (folder / "MeasurementDetail.mrf").write_text(detail, "utf-8")
    return Folder(folder).with_pictures()


def well_name(record):
    row = int(record["Row"]) - 1
    return f"{'A' * (row // 26)}{chr(ord('A') + row % 26)}/{int(record['Column']):02}"


class Folder:
    """A simple reference reader for a folder in which each field is imaged once."""

    def __init__(self, path):
        self.path = Path(path)
        self.all = elements(self.path / "MeasurementData.mlf", "MeasurementRecord")
        self.records = [record for record in self.all if record["Type"] == "IMG"]
        self.channels = sorted({int(record["Ch"]) for record in self.records})
        self.wells = sorted({well_name(record) for record in self.records})
        cameras = elements(self.path / "MeasurementDetail.mrf", "MeasurementChannel")
        camera = next(camera for camera in cameras if int(camera["Ch"]) == self.channels[0])
        self.field = int(camera["VerticalPixels"]), int(camera["HorizontalPixels"])
        self.pixel = float(camera["HorizontalPixelDimension"])
        stages = np.array([self._stage(record) for record in self.all if "FieldIndex" in record])
        self._origin = stages.min(0)
        extent = np.rint((stages.max(0) - self._origin) / self.pixel).astype(int) + self.field
        self.shape = (len(self.channels), max(int(it["ZIndex"]) for it in self.records), *extent.tolist())

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    @staticmethod
    def _stage(record):
        return np.array([-float(record["Y"]), float(record["X"])])

    def with_pictures(self):
        for name in (record["file"] for record in self.records if ".." not in record["file"]):
            if name.endswith(".png"):
                (self.path / name).write_bytes(imagecodecs.png_encode(picture(name, self.field), level=1))
            else:
                tifffile.imwrite(self.path / name, picture(name, self.field))
        return self

    def area(self, record):
        corner = np.rint((self._stage(record) - self._origin) / self.pixel).astype(int).tolist()
        return tuple(slice(start, start + length) for start, length in zip(corner, self.field, strict=True))

    def of(self, well):
        own = (record for record in self.records if well_name(record) == well)
        return sorted(own, key=lambda record: int(record["FieldIndex"]))

    def expected(self, well, change=lambda channel, pixels: pixels):
        canvas = np.zeros(self.shape, "uint16")
        for record in self.of(well):
            c, z = self.channels.index(int(record["Ch"])), int(record["ZIndex"]) - 1
            canvas[c, z, *self.area(record)] = change(c, picture(record["file"], self.field))
        return canvas
