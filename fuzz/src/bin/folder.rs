//! Files whose names matter: a microscope's own file with those beside it, a CellVoyager measurement, a set of
//! TIFFs, or planes. The file `pattern` says what is opened.

#![no_main]

use zarramid::{Options, PlateJob, PlateSource};

libfuzzer_sys::fuzz_target!(|bundle: &[u8]| {
    let folder = zarramid_fuzz::unbundle(bundle);
    if let Ok(plate) = PlateSource::open(folder.path()) {
        let mut options = Options::default();
        options.limits.threads = Some(1);
        _ = PlateJob::new(plate, folder.path().join("out"), None, options).and_then(|job| job.plan(&mut ()));
    }
    // The pattern stays within the folder.
    let pattern = std::fs::read_to_string(folder.path().join("pattern")).unwrap_or_default();
    zarramid_fuzz::examine(&folder.path().join(pattern.replace("..", "").trim_start_matches('/')));
});
