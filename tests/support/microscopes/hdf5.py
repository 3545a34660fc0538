"""Writes Imaris and BigDataViewer files."""

import h5py
import numpy as np


def write_imaris(path, pixels, chunks=(2, 8, 8), **options):
    """`pixels` are tczyx, with voxels of 2 x 0.5 x 0.5 um from (0, 20, 10) on, and a time step of 30 s."""

    def describe(group, **attributes):
        for key, value in attributes.items():
            group.attrs[key] = np.frombuffer(str(value).encode(), "S1")

    t, c, z, y, x = pixels.shape
    with h5py.File(path, "w") as file:
        describe(file, ImarisDataSet="ImarisDataSet")
        for level, time, channel in np.ndindex(2, t, c):
            volume = pixels[time, channel, :, :: level + 1, :: level + 1]
            group = file.create_group(f"DataSet/ResolutionLevel {level}/TimePoint {time}/Channel {channel}")
            describe(
                group,
                **{f"ImageSize{axis}": length for axis, length in zip("ZYX", volume.shape, strict=True)},
            )
            padding = [(0, -length % chunk) for length, chunk in zip(volume.shape, chunks, strict=True)]
            group.create_dataset("Data", data=np.pad(volume, padding), chunks=chunks, **options)
        info = file.create_group("DataSetInfo")
        extents = {
            "ExtMin0": 10,
            "ExtMin1": 20,
            "ExtMin2": 0,
            "ExtMax0": 10 + x / 2,
            "ExtMax1": 20 + y / 2,
            "ExtMax2": 2 * z,
        }
        describe(info.create_group("Image"), X=x, Y=y, Z=z, Unit="um", **extents)
        times = {f"TimePoint{at + 1}": f"2025-03-01 10:{at // 2:02}:{at % 2 * 30:02}.000" for at in range(t)}
        describe(info.create_group("TimeInfo"), **times)
        for at in range(c):
            describe(
                info.create_group(f"Channel {at}"),
                Name=f"dye {at}",
                Color=f"1.000 {at}.000 0.000",
                ColorRange="10.0 200.0",
            )
    return path


def write_bdv_xml(path, setups, times, loader, missing=()):
    """`setups` are (attributes, shift along x in voxels). The voxels are 2 x 0.5 x 0.5 um."""
    listed = "".join(
        f"<ViewSetup><id>{at}</id><voxelSize><unit>micron</unit>"
        "<size>0.5 0.5 2</size></voxelSize><attributes>"
        + "".join(f"<{key}>{value}</{key}>" for key, value in attributes.items())
        + "</attributes></ViewSetup>"
        for at, (attributes, _) in enumerate(setups)
    )
    names = "".join(
        f"<Channel><id>{at}</id><name>{name}</name></Channel>" for at, name in enumerate([488, 561])
    )
    transform = (
        '<ViewTransform type="affine"><affine>1 0 0 {} 0 1 0 0 0 0 {} 0</affine></ViewTransform>'.format
    )
    registrations = "".join(
        f'<ViewRegistration timepoint="{time}" setup="{at}">'
        f"{transform(shift, 1)}{transform(0, 4)}</ViewRegistration>"
        for time in times
        for at, (_, shift) in enumerate(setups)
    )
    absent = "".join(f'<MissingView timepoint="{time}" setup="{setup}"/>' for time, setup in missing)
    kind = {".h5": "hdf5", ".n5": "n5"}[loader.suffix]
    path.write_text(
        '<?xml version="1.0"?><SpimData version="0.2">'
        '<BasePath type="relative">.</BasePath><SequenceDescription>'
        f'<ImageLoader format="bdv.{kind}"><{kind} type="relative">{loader.name}</{kind}></ImageLoader>'
        f'<ViewSetups>{listed}<Attributes name="channel">'
        f'{names}</Attributes></ViewSetups><Timepoints type="pattern">'
        f"<integerpattern>{','.join(map(str, times))}</integerpattern>"
        f"</Timepoints><MissingViews>{absent}</MissingViews>"
        f"</SequenceDescription><ViewRegistrations>{registrations}</ViewRegistrations></SpimData>"
    )
    return path
