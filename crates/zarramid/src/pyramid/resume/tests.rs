//! Makes each store operation of a write fail in turn: alone, and with all later ones, as in a crash.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::{DType, Limits, View};
use crate::formats::{InMemory, Source};
use crate::pyramid::job::Job;
use crate::pyramid::options::{
    Children, EncodingOptions, MetadataOptions, Options, PyramidOptions, Resume, Shards, WriteOptions,
};
use crate::pyramid::tests::{NEVER, files, has_private_folder, per_axis, pixels, restore, scratch};
use crate::storage::Faulty;
use crate::workflows::{Array, Image};
use crate::zarr::{LabelDisplay, Version, ZarrFormat};

const SHAPE: [usize; 2] = [4, 6];

type MakeJob = dyn for<'a> Fn(&Path, &'a InMemory<'a>, Options) -> Job<'a>;

/// Runs the job on pixels made from `seed`. Returns the number of store operations, and whether it succeeded.
fn run(make: &MakeJob, path: &Path, seed: u8, options: &Options, failing: Range<usize>) -> (usize, bool) {
    let mut bytes = pixels(&SHAPE, DType::UInt8);
    bytes.iter_mut().enumerate().skip(12).for_each(|(at, byte)| *byte = seed + at as u8);
    let is_faulty = !failing.is_empty();
    let (source, store) = (InMemory::new(View::dense(&bytes, DType::UInt8, &SHAPE)), Faulty::new(failing));
    let mut job = make(
        path,
        &source,
        Options {
            limits: Limits { threads: Some(1), ..options.limits },
            encoding: EncodingOptions { chunks: Some(per_axis([2, 3])), ..options.encoding.clone() },
            ..options.clone()
        },
    );
    job.store = Some(Arc::new(store.clone()));
    let result = job.run(&mut ());
    assert!(
        result.as_ref().err().is_none_or(|error| is_faulty && error.to_string().contains("injected")),
        "{result:?}"
    );
    (store.count(), result.is_ok())
}

fn image<'a>(path: &Path, source: &'a InMemory, options: Options) -> Job<'a> {
    Job::image(
        source,
        path,
        Options { pyramid: PyramidOptions { levels: Some(2), ..options.pyramid }, ..options },
    )
    .with_labels("ids", source)
}

fn labels<'a>(path: &Path, source: &'a InMemory, options: Options) -> Job<'a> {
    Job::labels(source, path, "more", LabelDisplay::default(), options)
}

fn array<'a>(path: &Path, source: &'a InMemory, options: Options) -> Job<'a> {
    Job::array(source, path, ZarrFormat::V2, options)
}

/// Reads every level of the image, labels or array that can be opened at `path`.
fn readable_pixels(path: &Path) -> Vec<Vec<u8>> {
    let mut images = Vec::from_iter(Image::open(path, None));
    if let Some(image) = images.first().cloned() {
        images.extend(image.label_names().unwrap().iter().map(|name| image.label(name).unwrap()));
    }
    let read = |level: Array| {
        let (shape, mut out) = (&level.info().shape, vec![0; level.info().shape.iter().product()]);
        level
            .read(&Vec::from_iter(shape.iter().map(|&length| (0..length).into())), &mut out, Some(1), &mut ())
            .unwrap();
        out
    };
    images.iter().flat_map(Image::levels).cloned().chain(Array::open(path)).map(read).collect()
}

/// Like `readable_pixels`, but for a reader that can't write, and so can't finish a commit.
fn readable_pixels_read_only(path: &Path) -> Vec<Vec<u8>> {
    let copy = scratch();
    let is_private = |file: &PathBuf| file.iter().any(|name| name == ".zarramid");
    let public = files(path.parent().unwrap()).into_iter().filter(|(file, _)| !is_private(file));
    restore(&public.collect(), copy.path());
    readable_pixels(&copy.path().join(path.file_name().unwrap()))
}

/// `before` sets up the destination. With `is_resumed`, the failing run resumes an interrupted one.
fn fail_every_operation(before: impl Fn(&Path), make: &MakeJob, options: Options, is_resumed: bool) {
    let options = Options {
        write: WriteOptions { resume: Some(Resume::Job("job".into())), ..options.write },
        ..options
    };
    let (start, clean) = (scratch(), scratch());
    let [first, reference] = [&start, &clean].map(|root| root.path().join("node"));
    [&first, &reference].into_iter().for_each(|path| before(path));
    let (old, (length, _)) = (readable_pixels(&first), run(make, &reference, 100, &options, NEVER));
    let (new, bytes) = (readable_pixels(&reference), files(clean.path()));
    if is_resumed {
        let is_logged = || files(start.path()).keys().any(|file| file.to_str().unwrap().contains("done-"));
        assert!((0..length).any(|at| !run(make, &first, 100, &options, at..usize::MAX).1 && is_logged()));
    }
    assert_ne!(old, new);

    let state = files(start.path());
    for failing in Faulty::steps().flat_map(|at| [at..at + 1, at..usize::MAX]) {
        let (root, at) = (scratch(), failing.start);
        let path = &root.path().join("node");
        restore(&state, root.path());
        let (count, is_ok) = run(make, path, 100, &options, failing.clone());
        let others = readable_pixels_read_only(path);
        assert!(others == new || !is_ok && (others == old || others.is_empty()), "{failing:?}");
        // Opening finishes a commit, and so must a rerun that doesn't open first.
        if at % 2 == 0 {
            assert!([&old, &new].contains(&&readable_pixels(path)), "{failing:?}");
        }
        run(make, path, 100, &options, NEVER);
        assert!(files(root.path()) == bytes && !has_private_folder(path), "{failing:?}");
        if count <= at {
            return assert!(is_ok && at > 50);
        }
    }
}

fn old_image(path: &Path) {
    run(&image, path, 1, &Options::default(), NEVER);
}

fn overwrite() -> Options {
    Options { write: WriteOptions { overwrite: true, ..Default::default() }, ..Options::default() }
}

#[test]
fn a_new_image_survives_any_failure() {
    fail_every_operation(|_| {}, &image, Options::default(), false);
}

#[test]
fn a_resumed_write_into_shards_survives_any_failure() {
    let options = Options {
        encoding: EncodingOptions { shards: Some(Shards::Shape(per_axis([2, 6]))), ..Default::default() },

        ..Options::default()
    };
    fail_every_operation(|_| {}, &image, options, true);
}

#[test]
fn an_overwrite_survives_any_failure() {
    fail_every_operation(old_image, &image, overwrite(), false);
}

#[test]
fn a_resumed_overwrite_in_another_format_survives_any_failure() {
    let options = Options {
        metadata: MetadataOptions { version: Some(Version::V0_4), ..Default::default() },
        write: WriteOptions { children: Some(Children::Drop), ..overwrite().write },
        ..overwrite()
    };
    fail_every_operation(old_image, &image, options, true);
}

#[test]
fn new_labels_survive_any_failure() {
    fail_every_operation(old_image, &labels, Options::default(), false);
}

#[test]
fn an_overwritten_array_survives_any_failure() {
    fail_every_operation(
        |path| assert!(run(&array, path, 1, &Options::default(), NEVER).1),
        &array,
        overwrite(),
        false,
    );
}
