//! A source that corrects the illumination of another as it is read.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::background::Dark;
use super::correction::ChannelCorrection;
use crate::base::{
    Buffer, DType, Dims, Error, ErrorKind, Grid, Region, Result, Vectors, View, ViewMut, halved, inverse,
    permuted, refuse, volume,
};
use crate::formats::{
    Field, Fields, Inputs, Reader, Receiver, Source, SourceInfo, Step, plane_number, read_checked,
    step_methods, visible_parts,
};
use crate::kernels::FlatFieldKernel;
use crate::zarr::{AxisName, Description, FIELD_TABLE};

/// Larger pieces are corrected in parts.
const PIECE_BYTES: usize = 8 << 20;

/// The number of pixels that were corrected, and how many of them were clipped.
#[derive(Default)]
pub(crate) struct ClipCounts {
    pub corrected: AtomicU64,
    pub clipped: AtomicU64,
}

/// The corrected source. Pixels outside every field, and channels without a correction, are unchanged.
pub(crate) struct Corrected<'a> {
    source: Arc<dyn Source + 'a>,
    corrections: Vec<Option<Arc<ChannelCorrection>>>,
    fields: Fields,
    /// The source's axes in processing order, which ends with y and x.
    order: Dims,
    /// The axis names, permuted by `order` like `shape`.
    names: Vec<AxisName>,
    shape: Dims,
    counts: Arc<ClipCounts>,
    vectors: Vectors,
    info: SourceInfo,
}

impl<'a> Corrected<'a> {
    /// Wraps `source`, whose axes are in `description`. Without `fields`, each whole plane is one field.
    pub fn new(
        source: Arc<dyn Source + 'a>,
        description: &Description,
        corrections: Vec<Option<Arc<ChannelCorrection>>>,
        fields: Option<Fields>,
        counts: Arc<ClipCounts>,
    ) -> Result<Self> {
        let mut info = source.info().clone();
        let origin = &info.origin;
        if info.dtype == DType::Bool || description.label.is_some() {
            let problem = "masks and labels have no illumination to correct. Give the image itself";
            return Err(Error::new(ErrorKind::Type, problem).at(origin));
        }
        let (Some(y), Some(x)) = (description.position(AxisName::Y), description.position(AxisName::X))
        else {
            refuse!(origin, "illumination correction needs the axes y and x. Check the image's axes");
        };
        let order: Dims =
            (0..info.shape.len()).filter(|&axis| axis != y && axis != x).chain([y, x]).collect();
        let whole = Field {
            name: String::new(),
            area: Region::whole(&[info.shape[y], info.shape[x]]),
            absent: Vec::new(),
        };
        let fields = fields.unwrap_or(Fields(vec![whole]));
        for ChannelCorrection { flat, dark, .. } in corrections.iter().flatten().map(Arc::as_ref) {
            let dark = if let Dark::Image(image) = dark { Some(&**image) } else { None };
            for image in [flat].into_iter().chain(dark) {
                for field in &fields.0 {
                    image.check_fits(&field.area.shape, || match field.name.as_str() {
                        "" => format!("{origin}, which has no rows in a {FIELD_TABLE} and so is one field,"),
                        name => format!("the field {name} of {origin}"),
                    })?;
                }
            }
        }

        // The source's contrast limits don't apply to corrected channels.
        let channels = info.description.channels.iter_mut().zip(&corrections);
        channels
            .filter(|(_, correction)| correction.is_some())
            .for_each(|(channel, _)| channel.window = None);
        info.reader_memory += 2 * PIECE_BYTES.min(volume(&info.shape).saturating_mul(info.dtype.size()));
        let (names, shape) = (permuted(&description.axis_names(), &order), permuted(&info.shape, &order));
        Ok(Self {
            source,
            corrections,
            fields,
            order,
            names,
            shape,
            counts,
            vectors: Vectors::detect(),
            info,
        })
    }

    /// Lists the regions of `piece` to correct, plane by plane, each with its correction and its field.
    fn regions_to_correct(&self, piece: &Region) -> Vec<(Region, &ChannelCorrection, &Field)> {
        let (leading, channel_axis) =
            (piece.shape.len() - 2, self.names.iter().position(|&name| name == AxisName::C));
        let (area, mut regions) = (Region::from_iter(piece.ranges().skip(leading)), Vec::new());
        for index in Region::from_iter(piece.ranges().take(leading)).indices() {
            let Some(correction) = &self.corrections[channel_axis.map_or(0, |axis| index[axis])] else {
                continue;
            };
            let fields = self.fields.touching(plane_number(&self.names, &self.shape, &index), &area);
            for (number, part) in visible_parts(&area, &fields) {
                regions.push((part.in_plane(&index), &**correction, &self.fields.0[number]));
            }
        }
        regions
    }
}

impl Source for Corrected<'_> {
    step_methods!();

    fn occupied(&self) -> Option<Vec<Region>> {
        let keeps_zero = |correction: &Arc<ChannelCorrection>| match &correction.dark {
            Dark::Level(level) => *level >= 0.0,
            Dark::Image(image) => image.lowest >= 0.0,
        };
        let is_zero = self.info.fill_value?.to_f64().to_bits() == 0;
        (is_zero && self.corrections.iter().flatten().all(keeps_zero)).then(|| self.source.occupied())?
    }
}

impl Step for Corrected<'_> {
    fn input(&self, _: usize) -> &dyn Source {
        &self.source
    }

    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        let corrector = Corrector {
            corrected: self,
            kernel: FlatFieldKernel::new(),
            raw: Buffer::default(),
            out: Buffer::default(),
        };
        Box::new(((inputs.open)(0), corrector))
    }
}

struct Corrector<'a> {
    corrected: &'a Corrected<'a>,
    kernel: FlatFieldKernel,
    raw: Buffer,
    out: Buffer,
}

impl Reader for (Box<dyn Reader + '_>, Corrector<'_>) {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (inner, corrector) = self;
        let Corrected { order, info, .. } = corrector.corrected;
        let inverse_order = inverse(order);
        read_checked(&mut **inner, info, region, &mut |piece, pixels| {
            let (piece, pixels) = (piece.permuted(order), pixels.permuted(order));
            let shape = halved(&piece.shape, 0..order.len(), PIECE_BYTES / info.dtype.size());
            Grid::new(&piece.shape, &shape).split(Region::whole(&piece.shape)).try_for_each(|part| {
                let (raw, part) = (pixels.part(&part), part.placed_in(&piece));
                receive(
                    &part.permuted(&inverse_order),
                    &corrector.correct(&part, &raw).unwrap_or(raw).permuted(&inverse_order),
                )
            })
        })
    }
}

impl Corrector<'_> {
    /// Returns the corrected pixels of `piece`, or `None` if no correction applies to it.
    fn correct(&mut self, piece: &Region, raw: &View) -> Option<View<'_>> {
        let Self { corrected, kernel, .. } = self;
        let (regions, dtype, leading) =
            (corrected.regions_to_correct(piece), raw.dtype(), piece.shape.len() - 2);
        let count: usize = regions.iter().map(|(part, ..)| part.volume()).sum();
        if count == 0 {
            return None;
        }
        let raw = if raw.is_plain() { raw.clone() } else { raw.copied_to(&mut self.raw) };
        let out = self.out.reset(piece.volume() * dtype.size());
        if count < piece.volume() {
            ViewMut::dense(out, dtype, &piece.shape).copy_from(&raw);
        }
        let mut clipped = 0;
        for (part, correction, field) in regions {
            let [top, left] = [0, 1].map(|side| part.start[leading + side] - field.area.start[side]);
            let (first, [height, width]) =
                (piece.position(&part.start), [0, 1].map(|side| part.shape[leading + side]));
            let rows = raw.rows_at(&part.relative_to(piece).start);
            corrected.vectors.run(
                #[inline(always)]
                || {
                    for row in 0..height {
                        let out = &mut out[(first + row * piece.shape[leading + 1]) * dtype.size()..];
                        let bytes = width * dtype.size();
                        clipped += kernel.correct(
                            #[inline(always)]
                            |x, flats: &mut _, darks: &mut _| {
                                correction.values_at([top + row, left + x], flats, darks)
                            },
                            correction.flat.highest,
                            dtype,
                            rows.get(row, bytes),
                            &mut out[..bytes],
                        );
                    }
                },
            );
        }
        corrected.counts.corrected.fetch_add(count as u64, Relaxed);
        corrected.counts.clipped.fetch_add(clipped, Relaxed);
        Some(View::dense(out, dtype, &piece.shape))
    }
}
