//! A Zarr store: its metadata, chunks, shards, labels and tables.

#![no_main]

libfuzzer_sys::fuzz_target!(|bundle: &[u8]| {
    let folder = zarramid_fuzz::unbundle(bundle);
    zarramid_fuzz::examine(folder.path());
    let limits = zarramid::Limits { threads: Some(1), memory: Some(256 << 20) };
    let options = zarramid::VerifyOptions { limits, ..Default::default() };
    _ = zarramid::verify(folder.path(), &options, &mut ());
});
