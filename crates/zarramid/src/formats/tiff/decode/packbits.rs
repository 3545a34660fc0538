//! PackBits run-length decoding that can pause and resume at any byte.

use super::progress::Progress;

/// The decoder's state: what it expects next.
#[derive(Debug, Default, Clone, Copy)]
pub(super) enum PackBits {
    #[default]
    Header,
    /// This many bytes to copy.
    Literal(usize),
    /// A byte to repeat this many times.
    RunValue(usize),
    /// The rest of a run.
    Run(usize, u8),
}

impl PackBits {
    pub fn run(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let (mut read, mut written) = (0, 0);
        while written < output.len() {
            let room = output.len() - written;
            *self = match (*self, &input[read..]) {
                (Self::Run(count, value), _) => {
                    let len = count.min(room);
                    output[written..][..len].fill(value);
                    written += len;
                    if len == count { Self::Header } else { Self::Run(count - len, value) }
                }
                (_, []) => break,
                (Self::Literal(count), rest) => {
                    let len = count.min(room).min(rest.len());
                    output[written..][..len].copy_from_slice(&rest[..len]);
                    (read, written) = (read + len, written + len);
                    if len == count { Self::Header } else { Self::Literal(count - len) }
                }
                (Self::RunValue(count), &[value, ..]) => {
                    read += 1;
                    Self::Run(count, value)
                }
                (Self::Header, &[header, ..]) => {
                    read += 1;
                    match usize::from(header) {
                        header @ ..128 => Self::Literal(header + 1),
                        128 => Self::Header,
                        header => Self::RunValue(257 - header),
                    }
                }
            };
        }
        Progress { read, written, ended: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoding_resumes_wherever_input_or_output_ran_out() {
        let packed = [0xFE, 7, 0x80, 2, 1, 2, 3, 0xFF, 9];
        for (input_step, output_step) in [(1, 1), (1, 8), (9, 1), (2, 3), (9, 8)] {
            let (mut decoder, mut output, mut read, mut written) = (PackBits::default(), [0; 8], 0, 0);
            while written < output.len() {
                let input = &packed[read..packed.len().min(read + input_step)];
                let progress = decoder.run(input, &mut output[written..(written + output_step).min(8)]);
                (read, written) = (read + progress.read, written + progress.written);
            }
            assert_eq!(output, [7, 7, 7, 1, 2, 3, 9, 9]);
        }
    }
}
