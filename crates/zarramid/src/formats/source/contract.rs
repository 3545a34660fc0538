//! Reads that check a source's pieces against its `SourceInfo`, since users can implement `Source`.

use super::info::SourceInfo;
use super::traits::{Reader, Receiver};
use crate::base::{Buffer, Error, Region, Result, View, ViewMut};

/// Reads `region`, and fails unless the pieces have the right type, lie within it and add up to its size.
pub(crate) fn read_checked(
    reader: &mut dyn Reader,
    info: &SourceInfo,
    region: &Region,
    receive: &mut Receiver,
) -> Result<()> {
    let mut arrived = 0;
    reader.read(region, &mut |piece, pixels| {
        check_piece(info, region, piece, pixels)?;
        arrived += piece.volume();
        receive(piece, pixels)
    })?;
    if arrived == region.volume() {
        Ok(())
    } else {
        Err(contract_error(info, format!("{arrived} pixels for {region}")))
    }
}

fn check_piece(info: &SourceInfo, asked: &Region, piece: &Region, pixels: &View) -> Result<()> {
    let fits = piece.shape.len() == asked.shape.len() && piece.intersect(asked) == *piece;
    if fits && pixels.shape() == piece.shape() && pixels.dtype() == info.dtype {
        return Ok(());
    }
    Err(contract_error(
        info,
        format!("{} pixels of shape {:?} as {piece}, for {asked}", pixels.dtype(), pixels.shape()),
    ))
}

pub(crate) fn contract_error(info: &SourceInfo, delivered: String) -> Error {
    let SourceInfo { origin, shape, dtype, .. } = info;
    Error::invalid(format!(
        "{origin} is {dtype} of shape {shape:?}, but it gave {delivered}. Correct the source"
    ))
}

pub(crate) fn read_region<'b>(
    reader: &mut dyn Reader,
    source: &SourceInfo,
    region: &Region,
    buffer: &'b mut Buffer,
) -> Result<View<'b>> {
    let bytes = buffer.reset(region.volume() * source.dtype.size());
    let mut whole = ViewMut::dense(bytes, source.dtype, &region.shape);
    read_checked(reader, source, region, &mut |piece, pixels| {
        whole.part(&piece.relative_to(region)).copy_from(pixels);
        Ok(())
    })?;
    Ok(View::dense(bytes, source.dtype, &region.shape))
}
