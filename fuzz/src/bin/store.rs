//! A Zarr store: its metadata, chunks, shards, labels and tables.

#![no_main]

libfuzzer_sys::fuzz_target!(|bundle: &[u8]| {
    let folder = zarramid_fuzz::unbundle(bundle);
    zarramid_fuzz::examine(folder.path());
    let mut options = zarramid::VerifyOptions::default();
    (options.threads, options.memory) = (Some(1), Some(256 << 20));
    _ = zarramid::verify(folder.path(), &options, &mut ());
});
