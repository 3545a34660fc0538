//! A source with its illumination corrected, piece by piece as it is read.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::correction::{ChannelCorrection, Dark};
use crate::base::{
    Buffer, DType, Dims, Error, ErrorKind, Grid, Region, Result, Vectors, View, ViewMut, halved, inverse,
    permuted, refuse, volume,
};
use crate::formats::{
    Field, Fields, Reader, Receiver, Source, SourceInfo, plane_number, read_checked, visible_parts,
};
use crate::kernels::FlatFieldKernel;
use crate::zarr::{AxisName, Description, FIELD_TABLE};

/// A larger piece is corrected in parts.
const PIECE_BYTES: usize = 8 << 20;

/// Counts pixels.
#[derive(Default)]
pub(crate) struct ClipCounts {
    pub corrected: AtomicU64,
    pub clipped: AtomicU64,
}

/// Pixels that are in no field, and channels without a shading, pass as they are.
pub(crate) struct Corrected<'a> {
    source: Arc<dyn Source + 'a>,
    corrections: Vec<Option<Arc<ChannelCorrection>>>,
    fields: Fields,
    /// The source's axes in the order in which they are worked on, which ends with y and x.
    order: Dims,
    /// The names and the lengths in that order.
    names: Vec<AxisName>,
    shape: Dims,
    counts: Arc<ClipCounts>,
    vectors: Vectors,
    info: SourceInfo,
}

impl<'a> Corrected<'a> {
    /// `description` has the axes of `source`. Without `fields`, each whole plane is one.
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
            refuse!(origin, "it lacks the axis y or x, so it has no fields to correct. Check its axes");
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
            let dark = if let Dark::Frame(frame) = dark { Some(&**frame) } else { None };
            for (frame, field) in [flat]
                .into_iter()
                .chain(dark)
                .flat_map(|frame| fields.0.iter().map(move |field| (frame, field)))
            {
                frame.check_fits(&field.area.shape, || match field.name.as_str() {
                    "" => format!("{origin}, which has no rows in a {FIELD_TABLE} and so is one field,"),
                    name => format!("the field {name} of {origin}"),
                })?;
            }
        }

        // The old contrast says nothing of the new pixels.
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

    /// For each plane of `piece`, the boxes that are to be corrected; with their shading and their field.
    fn work_in(&self, piece: &Region) -> Vec<(Region, &ChannelCorrection, &Field)> {
        let (leading, channel_axis) =
            (piece.shape.len() - 2, self.names.iter().position(|&name| name == AxisName::C));
        let (area, mut work) = (Region::from_iter(piece.ranges().skip(leading)), Vec::new());
        for index in Region::from_iter(piece.ranges().take(leading)).indices() {
            let Some(correction) = &self.corrections[channel_axis.map_or(0, |axis| index[axis])] else {
                continue;
            };
            let fields = self.fields.touching(plane_number(&self.names, &self.shape, &index), &area);
            for (number, part) in visible_parts(&area, &fields) {
                work.push((part.in_plane(&index), &**correction, &self.fields.0[number]));
            }
        }
        work
    }
}

impl Source for Corrected<'_> {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn is_current(&self) -> bool {
        self.source.is_current()
    }

    fn occupied(&self) -> Option<Vec<Region>> {
        let keeps_zero = |correction: &Arc<ChannelCorrection>| match &correction.dark {
            Dark::Level(level) => *level >= 0.0,
            Dark::Frame(frame) => frame.lowest >= 0.0,
        };
        let is_zero = self.info.fill_value?.to_f64().to_bits() == 0;
        (is_zero && self.corrections.iter().flatten().all(keeps_zero)).then(|| self.source.occupied())?
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        let corrector = Corrector {
            of: self,
            kernel: FlatFieldKernel::new(),
            raw: Buffer::default(),
            out: Buffer::default(),
        };
        Box::new((self.source.reader(), corrector))
    }
}

struct Corrector<'a> {
    of: &'a Corrected<'a>,
    kernel: FlatFieldKernel,
    raw: Buffer,
    out: Buffer,
}

impl Reader for (Box<dyn Reader + '_>, Corrector<'_>) {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (inner, corrector) = self;
        let Corrected { order, info, .. } = corrector.of;
        let back = inverse(order);
        read_checked(&mut **inner, info, region, &mut |piece, pixels| {
            let (piece, pixels) = (piece.permuted(order), pixels.permuted(order));
            let shape = halved(&piece.shape, 0..order.len(), PIECE_BYTES / info.dtype.size());
            Grid::new(&piece.shape, &shape).split(Region::whole(&piece.shape)).try_for_each(|part| {
                let (raw, part) = (pixels.part(&part), part.placed_in(&piece));
                receive(&part.permuted(&back), &corrector.correct(&part, &raw).unwrap_or(raw).permuted(&back))
            })
        })
    }
}

impl Corrector<'_> {
    /// The corrected pixels of `piece`, unless none of them changes.
    fn correct(&mut self, piece: &Region, raw: &View) -> Option<View<'_>> {
        let Self { of, kernel, .. } = self;
        let (work, dtype, leading) = (of.work_in(piece), raw.dtype(), piece.shape.len() - 2);
        let count =
            Some(work.iter().map(|(part, ..)| part.volume()).sum::<usize>()).filter(|&count| count > 0)?;
        let raw = if raw.is_plain() { raw.clone() } else { raw.copied_to(&mut self.raw) };
        let out = self.out.reset(piece.volume() * dtype.size());
        if count < piece.volume() {
            ViewMut::dense(out, dtype, &piece.shape).copy_from(&raw);
        }
        let mut clipped = 0;
        for (part, correction, field) in work {
            let [top, left] = [0, 1].map(|side| part.start[leading + side] - field.area.start[side]);
            let (first, [height, width]) =
                (piece.position(&part.start), [0, 1].map(|side| part.shape[leading + side]));
            let rows = raw.rows_at(&part.relative_to(piece).start);
            of.vectors.run(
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
        of.counts.corrected.fetch_add(count as u64, Relaxed);
        of.counts.clipped.fetch_add(clipped, Relaxed);
        Some(View::dense(out, dtype, &piece.shape))
    }
}
