"""Writes Harmony and ImageXpress plates. `pixels` maps (well, field) to an array of t, c, z, y and x."""

import uuid

import numpy as np
import tifffile

CHANNEL_NAMES = ["DAPI", "Alexa 488 & 568", "Brightfield"]
#: In micrometres.
PIXEL_SIZE, PLANE_STEP = 0.5, 2.0


def _elements(**values):
    return "".join(
        f'<{key} Unit="m">{value * 1e-6}</{key}>'
        if key.startswith(("Position", "ImageRes"))
        else f"<{key}>{value}</{key}>"
        for key, value in values.items()
    )


def write_harmony(folder, pixels, corners, version=5):
    """`corners` maps each field to its y and x in pixels. Returns the index."""
    images = folder / ("Images" if version < 7 else "images")
    images.mkdir(parents=True)
    first = next(iter(pixels.values()))
    channels = [
        _elements(
            ChannelName=name.replace("&", "&amp;"),
            ImageResolutionX=PIXEL_SIZE,
            ImageResolutionY=PIXEL_SIZE,
            ImageSizeX=first.shape[4],
            ImageSizeY=first.shape[3],
            MainEmissionWavelength=456,
            OrientationMatrix="[[0.99,0,0,47.2],[0,-0.99,0,-7.5],[0,0,1.00,5.5]]",
        )
        for name in CHANNEL_NAMES[: first.shape[1]]
    ]
    records = []
    for (well, field), stack in pixels.items():
        row, column = ord(well[0]) - ord("A") + 1, int(well[1:])
        for t, c, z in np.ndindex(stack.shape[:3]):
            name = f"r{row:02}c{column:02}f{field:02}p{z + 1:02}-ch{c + 1}sk{t + 1}fk1fl1.tiff"
            tifffile.imwrite(images / name, stack[t, c, z], compression="lzw")
            y, x = np.multiply(corners[field], PIXEL_SIZE)
            own = _elements(id=name, State="Ok", URL=name, Row=row, Col=column, FieldID=field, PlaneID=z + 1)
            own += _elements(
                TimepointID=t + (version > 5), ChannelID=c + 1, FlimID=1, MeasurementTimeOffset=90 * t
            )
            own += _elements(PositionX=x - 20, PositionY=30 - y, PositionZ=PLANE_STEP * z - c)
            records.append(f'<Image Version="1">{own}{channels[c] if version == 5 else ""}</Image>\n')
    plate = _elements(MeasurementID="afe2b354", Name="screen", PlateRows=8, PlateColumns=12)
    wells = '<Well><id>0101</id><Row>1</Row><Col>1</Col><Image id="0101K1F1P1R1" /></Well>'
    maps = "".join(f'<Entry ChannelID="{c + 1}">{it}</Entry>' for c, it in enumerate(channels) if version > 5)
    index = images / ("Index.idx.xml" if version == 5 else "Index.xml")
    index.write_text(
        f'<?xml version="1.0" encoding="utf-8"?>\n<EvaluationInputData xmlns="HarmonyV{version}">'
        f'<Plates><Plate>{plate}<Well id="0101" /></Plate></Plates><Wells>{wells}</Wells>'
        f"<Maps><Map>{maps}</Map></Maps><Images>\n{''.join(records)}</Images></EvaluationInputData>",
        encoding="utf-8-sig",
    )
    return index


def _metaxpress_picture(path, plane, well, corner, t, c, z):
    row, column = ord(well[0]) - ord("A"), int(well[1:])
    y, x = np.multiply(corner, PIXEL_SIZE) + 9000 * np.array([row, column])
    properties = {"spatial-calibration-state": "on", "spatial-calibration-units": "um"}
    properties |= {"spatial-calibration-x": PIXEL_SIZE, "spatial-calibration-y": PIXEL_SIZE}
    properties |= {"stage-position-x": x, "stage-position-y": y, "z-position": 900 + PLANE_STEP * z}
    properties |= {"_IllumSetting_": CHANNEL_NAMES[c].replace("&", "&amp;"), "ImageXpress Micro X": x}
    properties |= {"acquisition-time-local": f"20240709 13:{t * 90 // 60:02}:{t * 90 % 60:02}.000"}
    listed = "".join(
        f'<prop id="{key}" type="string" value="{value}"/>\n' for key, value in properties.items()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(
        path, plane, description=f"<MetaData>\n<PlaneInfo>\n{listed}</PlaneInfo>\n</MetaData>", metadata=None
    )


def write_imagexpress(folder, pixels, corners, exported=True):
    """An export has an .HTD file. MetaXpress's own folders have GUIDs and previews. Both have projections."""
    root = folder if exported else folder / "2024-07-09/1697"
    for number, ((well, site), stack) in enumerate(pixels.items()):
        for t, c, z in np.ndindex(stack.shape[:3]):
            name = f"screen_{well}_s{site}_w{c + 1}"
            guid = "" if exported else str(uuid.UUID(int=number << 100 | t << 20 | c << 10 | z)).upper()
            time = root / f"TimePoint_{t + 1}"
            place = (well, corners[site], t, c, z)
            _metaxpress_picture(time / f"ZStep_{z + 1}/{name}{guid}.TIF", stack[t, c, z], *place)
            if z == 0:
                projection = time / f"{'ZStep_0/' * exported}{name}{guid}.TIF"
                _metaxpress_picture(projection, stack[t, c].max(axis=0), *place)
            if not exported:
                _metaxpress_picture(
                    time / f"ZStep_{z + 1}/{name}_thumb{guid}.TIF", stack[t, c, z, :4, :4], *place
                )
    if exported:
        lines = ['"HTSInfoFile", Version 1.0', '"Description", "5 µm, mixed"', '"XWells", 12', '"YWells", 8']
        for row in range(8):
            flags = [
                any(well == f"{'ABCDEFGH'[row]}{column:02}" for well, _ in pixels) for column in range(1, 13)
            ]
            lines.append(f'"WellsSelection{row + 1}", {", ".join(str(it).upper() for it in flags)}')
        (root / "screen.HTD").write_text("\r\n".join([*lines, '"EndFile"']), encoding="latin-1")
    return folder
