"""Writers of small files in microscopes' formats. The tests check each with another program's reader."""

from .czi import czi_scaling, write_czi
from .deltavision import write_deltavision
from .hdf5 import write_bdv_xml, write_imaris
from .lif import lif_image, lif_tiles, write_lif
from .nd2 import nd2_depths, nd2_positions, nd2_times, write_nd2
from .olympus import write_oif, write_oir, write_vsi
from .screens import write_harmony, write_imagexpress

__all__ = [
    "czi_scaling",
    "lif_image",
    "lif_tiles",
    "nd2_depths",
    "nd2_positions",
    "nd2_times",
    "write_bdv_xml",
    "write_czi",
    "write_deltavision",
    "write_harmony",
    "write_imagexpress",
    "write_imaris",
    "write_lif",
    "write_nd2",
    "write_oif",
    "write_oir",
    "write_vsi",
]
