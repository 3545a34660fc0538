//! Recognises BigDataViewer's XML or its HDF5 file, and opens a series for each tile, angle and illumination.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use roxmltree::Node;

use super::document::{Affine, SpimData, ViewSetup};
use crate::base::{DType, Error, Result};
use crate::formats::acquisition::Acquisition;
use crate::formats::binary::decode_text;
use crate::formats::choice::SeriesSummary;
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::hdf5::{self, Hdf5Array, Hdf5Input};
use crate::formats::input::Input;
use crate::formats::input_file::InputFile;
use crate::formats::n5::N5Array;
use crate::formats::source::{MetadataFile, Source};
use crate::formats::tiles::Volumes;
use crate::formats::{members, xml};
use crate::storage::Location;
use crate::zarr::AxisName::{self, X, Y, Z};
use crate::zarr::{Channel, units};

pub(crate) struct BdvFormat;

impl Format for BdvFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "BigDataViewer",
            extensions: &["xml"],
            description: "The XML of BigDataViewer or BigStitcher, with its pixels in HDF5 or N5",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        if hdf5::has_signature(input) {
            return Ok(Hdf5Input::open(InputFile::open(input.location())?)?
                .dataset("s00/resolutions")?
                .is_some());
        }
        let start = decode_text(input.header());
        Ok(start.trim_start().starts_with('<') && start.contains("<SpimData"))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let path = &if hdf5::has_signature(&input) {
            document_of(input.location())?
        } else {
            input.location().clone()
        };
        let text = decode_text(&InputFile::read_sidecar(path)?);
        let document = xml::parse(&text).map_err(|problem| Error::damaged(path, problem))?;
        let data =
            SpimData::parse(document.root_element()).map_err(|problem| Error::damaged(path, problem))?;
        let store = BdvStore::open(path, document.root_element())?;
        let own = MetadataFile::text("bigdataviewer.xml", text.clone());

        let groups = group_channels(&data.setups);
        let varies = |kind: &str| {
            let value =
                |setup: &ViewSetup| setup.others.iter().find(|it| it.0 == kind).map(|it| it.1.to_owned());
            data.setups.iter().any(|setup| value(setup) != value(&data.setups[0]))
        };
        let kinds =
            HashSet::<_>::from_iter(data.setups.iter().flat_map(|setup| &setup.others).map(|it| it.0));
        let varying = Vec::from_iter(kinds.into_iter().filter(|kind| varies(kind)));
        let name = |setups: &[&ViewSetup]| {
            let values = setups[0].others.iter().filter(|it| varying.contains(&it.0));
            let values = Vec::from_iter(values.map(|(kind, value)| format!("{kind} {value}"))).join(", ");
            Some(values)
                .filter(|it| !it.is_empty())
                .or(setups[0].name.filter(|_| setups.len() == 1).map(String::from))
        };
        let summary =
            |setups: &Vec<&ViewSetup>| SeriesSummary { name: name(setups), ..SeriesSummary::default() };
        Dataset::try_images(request.choose(path, groups, summary)?.map(|(setups, number)| {
            let acquisition =
                Acquisition { name: name(&setups), metadata: vec![own.clone()], ..describe(&data, &setups) };
            if let Some(problem) = acquisition.notices.first().filter(|_| request.wants_tiles) {
                return Err(Error::format(
                    path,
                    format_args!("{problem}. Fuse it in BigStitcher, or convert it without fusing"),
                ));
            }
            open_image(path, &store, &data, &setups, acquisition, number)
        }))
    }
}

/// Returns the XML beside an HDF5 file of BigDataViewer.
fn document_of(file: &Location) -> Result<Location> {
    let name = file.name();
    let document =
        members::path_of(file, &format!("{}.xml", name.rsplit_once('.').map_or(&*name, |(stem, _)| stem)))?;
    let problem = "this holds only the pixels of a BigDataViewer image. Give its .xml file, or one volume as in \
                   file.h5/t00000/s00/0/cells";
    if document.is_file()? { Ok(document) } else { Err(Error::format(file, problem)) }
}

/// Groups the setups that differ only in their channel.
fn group_channels<'s>(setups: &'s [ViewSetup<'s>]) -> Vec<Vec<&'s ViewSetup<'s>>> {
    let (mut groups, mut numbers, mut taken) = (Vec::<Vec<_>>::new(), HashMap::new(), HashMap::new());
    for setup in setups {
        let voxel_size = setup.voxel_size.map(|(size, unit)| (size.map(f64::to_bits), unit));
        let key = (&setup.others, setup.size, voxel_size);
        // A setup that repeats another's channel too belongs to another image.
        let repeat = taken.entry((key, setup.channel)).and_modify(|count| *count += 1).or_insert(0);
        let number = *numbers.entry((key, *repeat)).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(setup);
    }
    groups
}

#[derive(Clone)]
enum BdvStore {
    Hdf5(Arc<Hdf5Input>),
    N5(Location),
}

impl BdvStore {
    fn open<'a>(document: &Location, root: Node<'a, 'a>) -> Result<Self> {
        let loader = xml::child(root, "SequenceDescription/ImageLoader");
        let path = |name| {
            let path = loader
                .and_then(|it| xml::text(it, name))
                .ok_or_else(|| Error::damaged(document, "it names no file of pixels"))?;
            // An absolute path is that of the machine that wrote it.
            let is_absolute = path.starts_with('/') || path.contains(':');
            let base = xml::text(root, "BasePath")
                .filter(|base| !base.starts_with('/') && !base.contains(':'))
                .unwrap_or(".");
            let path = if is_absolute {
                path.trim_end_matches('/').rsplit(['/', '\\']).next().unwrap_or(path).into()
            } else {
                format!("{base}/{path}")
            };
            Ok::<_, Error>(path.trim_start_matches("./").to_owned())
        };
        match loader.and_then(|loader| loader.attribute("format")).unwrap_or_default() {
            "bdv.hdf5" => Hdf5Input::open(InputFile::open(&members::existing(document, &path("hdf5")?)?)?)
                .map(Self::Hdf5),
            "bdv.n5" => members::path_of(document, &path("n5")?).map(Self::N5),
            other => {
                let problem = format_args!(
                    "its pixels are in the format {other:?}, not in HDF5 or N5. Give the image files themselves"
                );
                Err(Error::format(document, problem))
            }
        }
    }

    fn location(&self) -> &Location {
        match self {
            Self::Hdf5(file) => &file.location,
            Self::N5(folder) => folder,
        }
    }

    fn volume(&self, time: u32, setup: u32) -> Result<Arc<dyn Source>> {
        let file = match self {
            Self::N5(folder) => {
                return Ok(Arc::new(N5Array::open(
                    folder.join(&format!("setup{setup}/timepoint{time}/s0")),
                )?));
            }
            Self::Hdf5(file) => file,
        };
        let mut array = Hdf5Array::open(file, &format!("t{time:05}/s{setup:02}/0/cells"))?;
        // Unless a setup states its type, its pixels are unsigned, but stored as Java's signed shorts.
        if array.info.dtype == DType::Int16
            && hdf5::attribute_text(&file.attributes(&format!("s{setup:02}"))?, "dataType") != Some("int16")
        {
            array.info.dtype = DType::UInt16;
        }
        Ok(Arc::new(array))
    }
}

fn describe(data: &SpimData, setups: &[&ViewSetup]) -> Acquisition {
    let mut acquisition = Acquisition::default();
    let channel = |setup: &&ViewSetup| {
        let named = setup.channel.filter(|(id, name)| id != name).map(|(_, name)| name);
        Channel { name: named.or(setup.name).map(String::from), ..Channel::default() }
    };
    acquisition.channels = setups.iter().map(channel).collect();
    let (mut sizes, unit) = setups[0].voxel_size.unwrap_or(([1.0; 3], ""));
    let views = data.times.iter().flat_map(|&time| setups.iter().map(move |setup| (time, setup.id)));
    let mut registrations = views.filter_map(|view| data.registrations.get(&view));
    let first = registrations.next();
    let is_upright = |it: &&Affine| {
        (0..3).all(|row| {
            (0..3).all(|column| (it[row][column] > 0.0) == (row == column) && it[row][column] >= 0.0)
        })
    };
    // Some writers leave the voxel a cube, and give its proportions in the registration alone.
    if let Some(affine) = first.filter(is_upright).filter(|_| sizes == [sizes[0]; 3]) {
        sizes = [0, 1, 2].map(|at| units::rounded(sizes[0] * affine[at][at] / affine[0][0]));
    }
    for (at, name) in [X, Y, Z].into_iter().enumerate() {
        acquisition.set_scale(name, sizes[at], unit);
        // The world's unit is arbitrary, so the shift is counted in voxels.
        let voxels = first.filter(is_upright).map_or(0.0, |it| it[at][3] / it[at][at]);
        acquisition.set_translation(name, units::rounded(voxels * sizes[at]));
    }
    if first.is_some_and(|first| !is_upright(&first) || registrations.any(|other| other != first)) {
        let notice = "its registrations rotate the volumes, or differ between channels or time points, and are not applied";
        acquisition.notices.push(notice.into());
    }
    acquisition
}

fn open_image(
    document: &Location,
    store: &BdvStore,
    data: &SpimData,
    setups: &[&ViewSetup],
    mut acquisition: Acquisition,
    number: usize,
) -> Result<Arc<dyn Source>> {
    let (times, ids) = (data.times.clone(), Vec::from_iter(setups.iter().map(|setup| setup.id)));
    let mut views = (0..times.len()).flat_map(|t| (0..ids.len()).map(move |c| [t, c]));
    let is_missing = |&[t, c]: &[usize; 2]| data.missing.contains(&(times[t], ids[c]));
    let missing = HashSet::from_iter(views.clone().filter(|_| !data.missing.is_empty()).filter(is_missing));
    let [t, c] = views.find(|view| !is_missing(view)).unwrap_or_default();
    let stored = store.volume(*times.get(t).unwrap_or(&0), ids[c])?.info().shape.clone();
    let &[depth, height, width] = &stored[..] else {
        return Err(Error::damaged(store.location(), format_args!("it has a volume of shape {stored:?}")));
    };
    acquisition.note_missing_planes(missing.len() * depth, (times.len() * ids.len()).saturating_mul(depth));
    let (shape, own) = ([times.len(), ids.len(), depth, height, width], store.clone());
    let open = move |t: usize, c: usize| {
        let volume = own.volume(times[t], ids[c])?;
        let problem = "its size differs from that of the other volumes of its image. Convert it on its own";
        if volume.info().shape == stored {
            Ok(volume)
        } else {
            Err(Error::format(&volume.info().origin, problem))
        }
    };
    let mut source = Volumes::source(document.to_string(), shape, missing, open)?;
    source.info.files = vec![document.clone(), store.location().clone()];
    Ok(acquisition.into_image(source, AxisName::ALL, number))
}
