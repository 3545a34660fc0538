//! The compressors of h5py and of common plug-ins, which HDF5 itself doesn't have.

use hdf5_reader::FilterRegistry;
use hdf5_reader::error::Error as Hdf5Error;
use openreadout_codecs as codecs;

use crate::formats::binary::number_at;
use crate::formats::picture::MAX_TILE_BYTES;
use crate::kernels::{DecodeStep, Decoder};

const LZF: u16 = 32000;
const BLOSC: u16 = 32001;
const LZ4: u16 = 32004;
const BITSHUFFLE: u16 = 32008;
const ZSTD: u16 = 32015;

pub(super) fn registry() -> FilterRegistry {
    let mut registry = FilterRegistry::new();
    for id in [LZF, BLOSC, LZ4, BITSHUFFLE, ZSTD] {
        let filter =
            move |filter: &hdf5_reader::messages::filter_pipeline::FilterDescription, stored: &[u8], size| {
                if id == BITSHUFFLE && !matches!(filter.client_data.get(4), None | Some(0 | 2)) {
                    return Err(Hdf5Error::UnsupportedFilter(
                        "bitshuffle with another compressor than LZ4".into(),
                    ));
                }
                decompress(id, &filter.client_data, stored, size).map_err(Hdf5Error::DecompressionError)
            };
        registry.register(id, Box::new(filter));
    }
    registry
}

fn decompress(id: u16, settings: &[u32], stored: &[u8], size: usize) -> Result<Vec<u8>, String> {
    let setting = |at: usize| settings.get(at).copied().unwrap_or(0);
    let (step, len) = match id {
        LZF => return codecs::lzf_decode(stored, MAX_TILE_BYTES).map_err(|error| error.to_string()),
        LZ4 => return codecs::hdf5_lz4_decode(stored).map_err(|error| error.to_string()),
        BITSHUFFLE => {
            return codecs::bitshuffle_decode(stored, size, setting(4), setting(3) as usize, 0)
                .map_err(|error| error.to_string());
        }
        BLOSC => (DecodeStep::Blosc, Some(number_at::<u32>(stored, 4).into())),
        _ => (DecodeStep::Zstd, zstd::zstd_safe::get_frame_content_size(stored).ok().flatten()),
    };
    let len = len.filter(|&len| len <= MAX_TILE_BYTES as u64).ok_or("a chunk doesn't give its size")?;
    let mut decoder = Decoder::default();
    decoder.input(stored.len()).copy_from_slice(stored);
    decoder.decode(&[step], len as usize).map(<[u8]>::to_vec)
}
