//! One file: TIFF in each dialect, OME-XML, PNG, MRC, `.npy` or a zip.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(if bytes.starts_with(b"PK") { "input.ozx" } else { "input.tif" });
    std::fs::write(&path, bytes).unwrap();
    zarramid_fuzz::examine(&path);
});
