//! Converting label ids that are stored as floats, as many programs save them.

use crate::base::{
    Buffer, DType, Error, ErrorKind, Fill, Grid, Region, Result, Scalar, View, halved, to_floats,
};
use crate::formats::{Inputs, Reader, Receiver, Source, SourceInfo, Step, read_checked, step_methods};

const PIECE_PIXELS: usize = 1 << 18;

/// Presents a source of floats as uint32. Reading fails on a value that uint32 can't hold exactly.
pub(crate) struct FloatLabels<S> {
    inner: S,
    info: SourceInfo,
}

impl<S: Source> FloatLabels<S> {
    pub const DTYPE: DType = DType::UInt32;

    pub fn new(inner: S) -> Self {
        let from = inner.info();
        let fill = from.fill_value.and_then(|value| Fill::new(Self::DTYPE, value).ok());
        let info = SourceInfo {
            dtype: Self::DTYPE,
            fill_value: fill.map(|fill| fill.value()),
            reader_memory: from.reader_memory + 20 * PIECE_PIXELS,
            is_from_floats: true,
            ..from.clone()
        };
        Self { inner, info }
    }
}

/// Converts `value` to a label id. The error text completes a sentence such as "the labels contain …".
pub(crate) fn label_id(value: f64) -> Result<u32, String> {
    let id = value as u32;
    (f64::from(id) == value).then_some(id).ok_or_else(|| {
        let value = Scalar::Float(value);
        format!(
            "the float {value}. Label ids must be integers from 0 to {}. \
             Round or threshold the pixels first",
            u32::MAX
        )
    })
}

impl<S: Source> Source for FloatLabels<S> {
    step_methods!();
}

impl<S: Source> Step for FloatLabels<S> {
    fn input(&self, _: usize) -> &dyn Source {
        &self.inner
    }

    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        Box::new(FloatLabelsReader { inner: (inputs.open)(0), info: self.inner.info() })
    }
}

struct FloatLabelsReader<'a> {
    inner: Box<dyn Reader + 'a>,
    info: &'a SourceInfo,
}

impl Reader for FloatLabelsReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (info, mut plain, mut floats) = (self.info, Buffer::default(), Vec::new());
        let not_an_id =
            |problem| Error::new(ErrorKind::Type, format!("the labels contain {problem}")).at(&info.origin);
        read_checked(&mut *self.inner, info, region, &mut |piece, pixels| {
            // Pass each piece on whole, because its extent can decide which task stores a chunk.
            let (mut ids, shape) = (Vec::with_capacity(piece.volume()), piece.shape());
            let rows = Grid::new(shape, &halved(shape, 0..shape.len(), PIECE_PIXELS));
            for part in rows.split(Region::whole(shape)) {
                pixels.part(&part).copied_to(&mut plain);
                floats.resize(part.volume(), 0.0);
                to_floats(info.dtype, &plain, &mut floats);
                floats
                    .iter()
                    .try_for_each(|&value| label_id(value).map(|id| ids.push(id)))
                    .map_err(not_an_id)?;
            }
            receive(piece, &View::dense(bytemuck::cast_slice(&ids), DType::UInt32, shape))
        })
    }
}
