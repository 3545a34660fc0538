//! Fails each storage operation of a live write: once alone, and once with all later ones, as in a crash.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::image::LiveImage;
use super::mosaic::Mosaic;
use super::settings::LiveOptions;
use crate::base::{DType, Dims, Limits, Region, Result, View};
use crate::formats::Source;
use crate::pyramid::options::{EncodingOptions, MetadataOptions, Options, PyramidOptions, Shards};
use crate::pyramid::tests::{NEVER, State, files, has_private_folder, per_axis, restore, scratch};
use crate::storage::{Faulty, Location};
use crate::workflows::{Image, ProblemKind, VerifyOptions, verify};
use crate::zarr::{AxisName, LabelDisplay};

const ONE_THREAD: LiveOptions =
    LiveOptions { sync: false, limits: Limits { memory: Some(1 << 30), threads: Some(1) } };

/// The pixels of level 0 that aren't fill, by their physical position.
type PixelsByPosition = std::collections::BTreeMap<Vec<i64>, u8>;

fn read_pixels(path: &Path) -> PixelsByPosition {
    let image = Image::open(path, None).unwrap();
    let whole = Region::whole(&image.info().shape);
    let mut pixels = vec![0; whole.volume()];
    image.levels()[0]
        .read(&Vec::from_iter(whole.ranges().map(Into::into)), &mut pixels, Some(1), &mut ())
        .unwrap();
    let axes = &image.description().axes;
    let position =
        |index: Dims| index.iter().zip(axes).map(|(&at, axis)| at as i64 + axis.translation as i64).collect();
    whole.indices().map(position).zip(pixels).filter(|&(_, value)| value != 0).collect()
}

fn problems(path: &Path) -> Vec<ProblemKind> {
    let options = VerifyOptions { limits: ONE_THREAD.limits, ..VerifyOptions::default() };
    verify(path, &options, &mut ()).unwrap().problems.iter().map(|problem| problem.kind).collect()
}

fn filled(value: &'static u8, shape: &[usize]) -> View<'static> {
    View::strided(std::slice::from_ref(value), 0, DType::UInt8, shape, &vec![0; shape.len()]).unwrap()
}

/// What a change guarantees about level 0 if it is interrupted.
#[derive(PartialEq)]
enum Atomicity {
    /// The whole level is either old or new.
    Whole,
    /// Each pixel is either old or new.
    ByPixel,
}

struct Scenario<'a> {
    before: &'a dyn Fn(&Path),
    change: &'a dyn Fn(Location) -> Result<()>,
    /// Opens the image for writing, which repairs it.
    reopen: &'a dyn Fn(Location),
    atomicity: Atomicity,
    has_links: bool,
}

impl Scenario<'_> {
    /// Returns how many storage operations the change made, and whether it succeeded.
    fn run(&self, path: &Path, failing: Range<usize>) -> (usize, bool) {
        let (is_faulty, store) = (!failing.is_empty(), Faulty::new(failing));
        let store = if self.has_links { store } else { store.without_links() };
        let result = (self.change)(Location::new(path).unwrap().in_store(Arc::new(store.clone())));
        assert!(
            result.as_ref().err().is_none_or(|error| is_faulty && error.to_string().contains("injected")),
            "{result:?}"
        );
        (store.count(), result.is_ok())
    }

    fn fail_every_operation(&self) {
        let start = scratch();
        let first = &start.path().join("node");
        (self.before)(first);
        let (old, state) = (read_pixels(first), files(start.path()));
        self.run(first, NEVER);
        let (new, expected) = (read_pixels(first), chunk_files(first));
        assert_ne!(state, files(start.path()));

        let mut stale = 0;
        for failing in Faulty::steps().flat_map(|at| [at..at + 1, at..usize::MAX]) {
            let root = scratch();
            let path = &root.path().join("node");
            restore(&state, root.path());
            let (count, is_ok) = self.run(path, failing.clone());
            let seen = read_pixels(path);
            let is_either = |at| [old.get(at), new.get(at)].contains(&seen.get(at));
            let is_mixed = self.atomicity == Atomicity::ByPixel
                && old.keys().chain(new.keys()).chain(seen.keys()).all(is_either);
            assert!(seen == new || !is_ok && (seen == old || is_mixed), "{failing:?}");
            stale += usize::from(problems(path).contains(&ProblemKind::Stale));

            (self.reopen)(Location::new(path).unwrap());
            assert!(
                problems(path).is_empty() && !has_private_folder(path),
                "{failing:?}: {:?}",
                problems(path)
            );
            assert_eq!(read_pixels(path), seen, "{failing:?}");
            if seen != new || old == new {
                self.run(path, NEVER);
            }
            assert!(chunk_files(path) == expected, "{failing:?}");
            if count <= failing.start {
                return assert!(is_ok && count > 50 && (stale > 0) == (old != new));
            }
        }
    }
}

/// Returns all files but the group's metadata, whose count of sampled pixels grows when a change is repeated.
fn chunk_files(path: &Path) -> State {
    files(path).into_iter().filter(|(file, _)| file != Path::new("zarr.json")).collect()
}

fn open_image(location: Location) -> Result<LiveImage> {
    LiveImage::at(location, &ONE_THREAD, &mut ())
}

fn open_mosaic(location: Location) -> Result<Mosaic> {
    Mosaic::open_without_timer(location, &ONE_THREAD, &mut ())
}

fn on_image(before: &dyn Fn(&Path), atomicity: Atomicity, change: impl Fn(&LiveImage) -> Result<()>) {
    let change =
        &|location| open_image(location).and_then(|image| change(&image).and_then(|()| image.close(&mut ())));
    let reopen = &|location| drop(open_image(location).unwrap());
    Scenario { before, change, reopen, atomicity, has_links: true }.fail_every_operation();
}

fn sharded_plane(path: &Path) {
    let shards = Some(Shards::Shape(per_axis([2, 4])));
    let options = Options {
        pyramid: PyramidOptions { levels: Some(3), ..Default::default() },
        encoding: EncodingOptions { chunks: Some(per_axis([2, 2])), shards, ..Default::default() },
        ..Options::default()
    };
    let image = LiveImage::create(path, &[4, 7], DType::UInt8, options, &mut ()).unwrap();
    image.write(&[(0..3).into(), (0..6).into()], &filled(&200, &[3, 6]), &mut ()).unwrap();
}

#[test]
fn a_region_write_survives_any_failure() {
    on_image(&sharded_plane, Atomicity::ByPixel, |image| {
        image.write(&[(1..4).into(), (3..5).into()], &filled(&90, &[3, 2]), &mut ())
    });
}

#[test]
fn a_batch_that_erases_survives_any_failure() {
    on_image(&sharded_plane, Atomicity::ByPixel, |image| {
        image.begin_batch(&mut ())?;
        image.write(&[(0..2).into(), (4..7).into()], &filled(&0, &[2, 3]), &mut ())?;
        image.write(&[(3..4).into(), (0..1).into()], &filled(&90, &[1, 1]), &mut ())?;
        image.end_batch(&mut ())
    });
}

#[test]
fn an_append_survives_any_failure() {
    let movie = |path: &Path| {
        let axes = AxisName::parse_all("tyx").ok();
        let options = Options {
            metadata: MetadataOptions { axes, ..Default::default() },
            pyramid: PyramidOptions { levels: Some(2), ..Default::default() },
            encoding: EncodingOptions { chunks: Some(per_axis([2, 2, 2])), ..Default::default() },
            ..Options::default()
        };
        let movie = LiveImage::create(path, &[0, 2, 3], DType::UInt8, options, &mut ()).unwrap();
        movie.append(&filled(&200, &[2, 3]), &mut ()).unwrap();
        LiveImage::create_labels(
            path,
            "ids",
            DType::UInt8,
            LabelDisplay::default(),
            Options::default(),
            &mut (),
        )
        .unwrap();
    };
    on_image(&movie, Atomicity::Whole, |movie| movie.append(&filled(&90, &[2, 2, 3]), &mut ()));
}

fn mosaic_of(places: &'static [[i64; 2]]) -> impl Fn(&Path) {
    move |path| {
        let options = Options {
            encoding: EncodingOptions { chunks: Some(per_axis([2, 2])), ..Default::default() },
            ..Options::default()
        };
        let mosaic = Mosaic::create(path, DType::UInt8, &[], None, options, &mut ()).unwrap();
        for &place in places {
            mosaic.add(&filled(&200, &[2, 3]), place, &mut ()).and_then(|()| mosaic.flush(&mut ())).unwrap();
        }
    }
}

fn on_mosaic(before: &dyn Fn(&Path), has_links: bool, change: impl Fn(&Mosaic) -> Result<()>) {
    let change = &|location| open_mosaic(location).and_then(|mosaic| change(&mosaic));
    let reopen = &|location| drop(open_mosaic(location).unwrap());
    Scenario { before, change, reopen, atomicity: Atomicity::ByPixel, has_links }.fail_every_operation();
}

fn grow(mosaic: &Mosaic) -> Result<()> {
    mosaic.add(&filled(&90, &[2, 3]), [0, -2], &mut ()).and_then(|()| mosaic.close(false, &mut ()))
}

#[test]
fn growth_survives_any_failure() {
    on_mosaic(&mosaic_of(&[[0, 0]]), true, grow);
}

#[test]
fn growth_without_links_survives_any_failure() {
    on_mosaic(&mosaic_of(&[[0, 0]]), false, grow);
}

#[test]
fn a_trim_survives_any_failure() {
    on_mosaic(&mosaic_of(&[[0, 0], [0, -2]]), true, |mosaic| mosaic.close(true, &mut ()));
}

#[test]
fn a_trim_without_links_survives_any_failure() {
    on_mosaic(&mosaic_of(&[[0, 0], [0, -2]]), false, |mosaic| mosaic.close(true, &mut ()));
}

#[test]
fn tiles_outlast_a_failure_and_are_stored_by_the_next_flush() {
    for at in Faulty::steps() {
        let (root, store) = (scratch(), Faulty::new(at..at + 1));
        let path = &root.path().join("node");
        mosaic_of(&[[0, 0]])(path);
        let Ok(mosaic) = open_mosaic(Location::new(path).unwrap().in_store(Arc::new(store.clone()))) else {
            continue;
        };
        if mosaic.add(&filled(&90, &[1, 1]), [0, -1], &mut ()).is_ok() {
            mosaic.flush(&mut ()).or_else(|_| mosaic.flush(&mut ())).unwrap();
            assert!(
                read_pixels(path).len() == 7
                    && read_pixels(path)[&vec![0, -1]] == 90
                    && problems(path).is_empty(),
                "{at}"
            );
        }
        if store.count() <= at {
            return assert!(at > 100);
        }
    }
}
