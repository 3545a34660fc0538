//! Decompression in bounded memory: input is read, and output produced, only on demand.

use std::io;
use std::ops::Range;

use weezl::decode::Configuration;
use weezl::{BitOrder, LzwStatus};
use zstd::stream::raw::Operation;

use super::packbits::PackBits;
use super::progress::Progress;
use crate::base::{Buffer, Error, Result};
use crate::formats::tiff::structure::{Compression, Layout, Segment, TiffFile};

use crate::kernels::{DecodeStep, Decoder};

/// How much is read from the file at once.
const INPUT_BYTES: usize = 256 << 10;

/// The LZW decoder may spend a call on a buffered code, without consuming or producing a byte.
const MAX_IDLE_CALLS: usize = 8;

/// The decompressed bytes of one segment after another.
#[derive(Default)]
pub(super) struct SegmentStream {
    codec: StreamCodec,
    input: Buffer,
    /// How much of `input` the codec has consumed.
    taken: usize,
    /// The segment's offset, for messages.
    origin: u64,
    /// The byte range of the segment that hasn't been read yet.
    unread: Range<u64>,
    reversed_bits: bool,
    ended: bool,
}

impl SegmentStream {
    pub fn memory(layout: &Layout) -> usize {
        /// The tables and buffers of any of the codecs.
        const STATE: usize = 512 << 10;
        /// zstd's window size, up to level 19.
        const ZSTD_WINDOW: usize = 8 << 20;
        let window = match layout.compression {
            Compression::Zstd => ZSTD_WINDOW.min(layout.segment_bytes()),
            Compression::Lzma => 2 * Decoder::memory(layout.segment_bytes()),
            _ => 0,
        };
        INPUT_BYTES + STATE + window
    }

    pub fn start(&mut self, file: &TiffFile, layout: &Layout, segment: Segment) -> Result<()> {
        (self.origin, self.unread) = (segment.offset, segment.offset..segment.offset + segment.len);
        (self.reversed_bits, self.ended) = (layout.reversed_bits, false);
        if layout.compression == Compression::Lzma {
            self.decompress_whole(file, layout)
        } else {
            self.refill(file)
        }?;
        // An LZW stream opens with a code that isn't 0, but zeros in its place would decode.
        if layout.compression == Compression::Lzw && self.input.starts_with(&[0; 4]) {
            return Err(self.damaged(file, "it holds only zeros"));
        }
        self.codec
            .restart(layout.compression, &self.input)
            .map_err(|cause| Error::io(file, "decode it", cause))
    }

    pub fn read(&mut self, file: &TiffFile, output: &mut [u8]) -> Result<()> {
        match self.try_read(file, output)? {
            true => Ok(()),
            false => Err(self.damaged(file, "it holds too few pixels")),
        }
    }

    /// Reads on to the checksum at the end of the data, but gives up after `rows` rows.
    pub fn drain(&mut self, file: &TiffFile, row: &mut [u8], rows: usize) -> Result<()> {
        for _ in 0..rows {
            if !self.try_read(file, row)? {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether there were enough bytes to fill `output`.
    fn try_read(&mut self, file: &TiffFile, mut output: &mut [u8]) -> Result<bool> {
        let mut idle = 0;
        while !output.is_empty() && !self.ended {
            if self.taken == self.input.len() && !self.unread.is_empty() {
                self.refill(file)?;
            }
            let progress = self.codec.run(&self.input[self.taken..], output);
            let Progress { read, written, ended } = progress.map_err(|cause| self.damaged(file, &cause))?;
            self.taken += read;
            idle = if read + written == 0 { idle + 1 } else { 0 };
            self.ended = ended || idle > MAX_IDLE_CALLS;
            output = &mut output[written..];
        }
        Ok(output.is_empty())
    }

    /// Decompresses an LZMA segment into `input`, from where it is read like stored bytes.
    fn decompress_whole(&mut self, file: &TiffFile, layout: &Layout) -> Result<()> {
        let (mut decoder, Range { start, end }) = (Decoder::default(), std::mem::take(&mut self.unread));
        let len = (end - start).min(Decoder::bound(layout.segment_bytes()) as u64);
        file.input.read_at(start, decoder.input(len as usize))?;
        let bytes = decoder
            .decode_within(&[DecodeStep::Xz], layout.segment_bytes())
            .map_err(|cause| self.damaged(file, &cause))?;
        self.input.reset(bytes.len()).copy_from_slice(bytes);
        self.taken = 0;
        Ok(())
    }

    fn refill(&mut self, file: &TiffFile) -> Result<()> {
        let len = (self.unread.end - self.unread.start).min(INPUT_BYTES as u64);
        file.input.read_at(self.unread.start, self.input.reset(len as usize))?;
        if self.reversed_bits {
            self.input.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        self.unread.start += len;
        self.taken = 0;
        Ok(())
    }

    fn damaged(&self, file: &TiffFile, cause: &str) -> Error {
        file.damaged(format_args!("the strip or tile at byte {} can't be decoded: {cause}", self.origin))
    }
}

#[derive(Default)]
enum StreamCodec {
    #[default]
    Stored,
    Lzw {
        decoder: weezl::decode::Decoder,
        old_style: bool,
    },
    Deflate(flate2::Decompress),
    Zstd(zstd::stream::raw::Decoder<'static>),
    PackBits(PackBits),
}

impl StreamCodec {
    /// Prepares for a segment that starts with `head`, reusing the decoder if possible.
    fn restart(&mut self, compression: Compression, head: &[u8]) -> io::Result<()> {
        // LZW opens with a clear code. Before TIFF 6 that was written low bit first.
        let old = matches!(head, [0, second, ..] if second & 1 == 1);
        match (compression, &mut *self) {
            (Compression::Lzw, Self::Lzw { decoder, old_style }) if *old_style == old => decoder.reset(),
            (Compression::Lzw, _) => {
                let dialect = match old {
                    true => Configuration::new(BitOrder::Lsb, 8),
                    false => Configuration::with_tiff_size_switch(BitOrder::Msb, 8),
                };
                // Not every writer ends with an end code, so look no further than the pixels.
                *self =
                    Self::Lzw { decoder: dialect.with_yield_on_full_buffer(true).build(), old_style: old };
            }
            (Compression::Deflate, Self::Deflate(decoder)) => decoder.reset(true),
            (Compression::Deflate, _) => *self = Self::Deflate(flate2::Decompress::new(true)),
            (Compression::Zstd, Self::Zstd(decoder)) => decoder.reinit()?,
            (Compression::Zstd, _) => *self = Self::Zstd(zstd::stream::raw::Decoder::new()?),
            (Compression::PackBits, _) => *self = Self::PackBits(PackBits::default()),
            (Compression::None | Compression::Lzma | Compression::Picture(_), _) => *self = Self::Stored,
        }
        Ok(())
    }

    fn run(&mut self, input: &[u8], output: &mut [u8]) -> Result<Progress, String> {
        Ok(match self {
            Self::Stored => {
                let len = input.len().min(output.len());
                output[..len].copy_from_slice(&input[..len]);
                Progress { read: len, written: len, ended: false }
            }
            Self::Lzw { decoder, .. } => {
                let result = decoder.decode_bytes(input, output);
                let ended = matches!(result.status.map_err(|error| error.to_string())?, LzwStatus::Done);
                Progress { read: result.consumed_in, written: result.consumed_out, ended }
            }
            Self::Deflate(decoder) => {
                let (read, written) = (decoder.total_in(), decoder.total_out());
                let status = decoder.decompress(input, output, flate2::FlushDecompress::None);
                Progress {
                    ended: status.map_err(|error| error.to_string())? == flate2::Status::StreamEnd,
                    read: (decoder.total_in() - read) as usize,
                    written: (decoder.total_out() - written) as usize,
                }
            }
            Self::Zstd(decoder) => {
                let status = decoder.run_on_buffers(input, output).map_err(|error| error.to_string())?;
                Progress {
                    read: status.bytes_read,
                    written: status.bytes_written,
                    ended: status.remaining == 0,
                }
            }
            Self::PackBits(decoder) => decoder.run(input, output),
        })
    }
}
