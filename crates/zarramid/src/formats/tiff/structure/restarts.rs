//! Cuts an NDPI page, which is one huge JPEG, into tiles.
//!
//! The JPEG restarts its coding after a fixed number of blocks, and a tag lists where. With a header of
//! its own, each such interval is a small JPEG.

use std::sync::Arc;

use super::directory::Directory;
use super::tag;
use crate::base::Result;

const START_OF_FRAME: u8 = 0xC0;
const RESTART_INTERVAL: u8 = 0xDD;

#[derive(Debug, Clone)]
pub struct RestartTiles {
    /// The JPEG header of one tile.
    pub header: Arc<[u8]>,
    pub height: usize,
    pub width: usize,
}

impl RestartTiles {
    /// Returns `None` if the page, which has `columns` columns, doesn't list its restarts.
    pub(super) fn parse(directory: &Directory, columns: usize) -> Result<Option<Self>> {
        let (Some(len), Some(strip)) =
            (directory.integer(tag::NDPI_RESTARTS)?, directory.integer(tag::STRIP_OFFSETS)?)
        else {
            return Ok(None);
        };
        let mut header = directory.file.input.read_metadata(strip, len, "a JPEG header")?;
        let Some((height, width)) = shrink(&mut header) else {
            return Err(directory
                .file
                .damaged(format_args!("the JPEG at byte {strip} has no usable header")));
        };
        // Intervals that run on from one row into the next are no rectangles.
        Ok([8, 16]
            .into_iter()
            .any(|unit| columns.next_multiple_of(unit).is_multiple_of(width))
            .then(|| Self { header: header.into(), height, width }))
    }
}

/// Makes `header` describe one restart interval, and returns its height and width.
fn shrink(header: &mut [u8]) -> Option<(usize, usize)> {
    let (mut at, mut frame, mut blocks) = (2, None, 0);
    while let Some(&[0xFF, marker, high, low]) = header.get(at..at + 4) {
        match marker {
            START_OF_FRAME => frame = Some(at),
            RESTART_INTERVAL => {
                let interval = header.get_mut(at + 4..)?.first_chunk_mut()?;
                blocks = u16::from_be_bytes(std::mem::take(interval));
            }
            _ => {}
        }
        at += 2 + usize::from(u16::from_be_bytes([high, low]));
    }
    // The frame has a height, a width, a number of components, and the sampling of the first.
    let frame: &mut [u8; 7] = header.get_mut(frame? + 5..)?.first_chunk_mut()?;
    let (height, width) = (8 * u16::from(frame[6] & 15), blocks.checked_mul(8 * u16::from(frame[6] >> 4))?);
    frame[..2].copy_from_slice(&height.to_be_bytes());
    frame[2..4].copy_from_slice(&width.to_be_bytes());
    (height > 0 && width > 0).then_some((height.into(), width.into()))
}
