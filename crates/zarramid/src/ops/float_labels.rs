//! Label ids that are stored as floats, as many tools save them.

use crate::base::{
    Buffer, DType, Error, ErrorKind, Fill, Grid, Region, Result, Scalar, View, halved, to_floats,
};
use crate::formats::{Reader, Receiver, Source, SourceInfo, read_checked};

/// The most pixels that are converted at a time.
const PIECE_PIXELS: usize = 1 << 18;

/// A source of floats as uint32. A value that is no such id is an error.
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
            is_converted: true,
            ..from.clone()
        };
        Self { inner, info }
    }
}

/// `value` as an id, or what is wrong with it.
pub(crate) fn label_id(value: f64) -> Result<u32, String> {
    let id = value as u32;
    (f64::from(id) == value).then_some(id).ok_or_else(|| {
        let value = Scalar::Float(value);
        format!(
            "the float {value}. Ids are integers from 0 to {}: round or threshold the pixels first",
            u32::MAX
        )
    })
}

impl<S: Source> Source for FloatLabels<S> {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn is_current(&self) -> bool {
        self.inner.is_current()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(Converter { inner: self.inner.reader(), info: self.inner.info() })
    }
}

struct Converter<'a> {
    inner: Box<dyn Reader + 'a>,
    info: &'a SourceInfo,
}

impl Reader for Converter<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (info, mut plain, mut floats) = (self.info, Buffer::default(), Vec::new());
        let unfit =
            |problem| Error::new(ErrorKind::Type, format!("these labels hold {problem}")).at(&info.origin);
        read_checked(&mut *self.inner, info, region, &mut |piece, pixels| {
            // Each piece is handed on whole, as who stores a chunk may depend on that.
            let (mut ids, shape) = (Vec::with_capacity(piece.volume()), piece.shape());
            let rows = Grid::new(shape, &halved(shape, 0..shape.len(), PIECE_PIXELS));
            for part in rows.split(Region::whole(shape)) {
                pixels.part(&part).copied_to(&mut plain);
                floats.resize(part.volume(), 0.0);
                to_floats(info.dtype, &plain, &mut floats);
                floats.iter().try_for_each(|&value| label_id(value).map(|id| ids.push(id))).map_err(unfit)?;
            }
            receive(piece, &View::dense(bytemuck::cast_slice(&ids), DType::UInt32, shape))
        })
    }
}
