//! Downsampling pixels right after the encoder has read them, while they are still in cache.

use super::method::{Method, reduce};
use crate::base::{Region, Vectors, View, volume};

/// Bytes per step: enough to outweigh the cost of a call, and few enough to still be in the L2 cache.
const STEP: usize = 64 << 10;

/// Runs [`reduce`] in steps along the first axis that is longer than 1.
pub(crate) struct IncrementalReduce<'a> {
    input: &'a View<'a>,
    factors: &'a [usize],
    method: Method,
    vectors: Vectors,
    /// The part of the output that is not yet written.
    out: &'a mut [u8],
    axis: usize,
    /// The number of indices along `axis` that have been reduced.
    done: usize,
    bytes_per_index: usize,
}

impl<'a> IncrementalReduce<'a> {
    pub fn new(
        input: &'a View<'a>,
        factors: &'a [usize],
        method: Method,
        vectors: Vectors,
        out: &'a mut [u8],
    ) -> Self {
        let axis = input.shape().iter().position(|&len| len > 1).unwrap_or(0);
        let bytes_per_index = volume(&input.shape()[axis + 1..]) * input.dtype().size();
        Self { input, factors, method, vectors, out, axis, done: 0, bytes_per_index }
    }

    /// Reports that the first `bytes` of the input, in C order, have been read, and reduces them if
    /// worthwhile.
    pub fn advance_to(&mut self, bytes: usize) {
        if bytes >= self.done * self.bytes_per_index + STEP {
            let factor = self.factors[self.axis];
            self.reduce_until(bytes / self.bytes_per_index / factor * factor);
        }
    }

    pub fn finish(mut self) {
        self.reduce_until(self.input.shape()[self.axis]);
    }

    fn reduce_until(&mut self, end: usize) {
        if end > self.done {
            let mut part = Region::whole(self.input.shape());
            (part.start[self.axis], part.shape[self.axis]) = (self.done, end - self.done);
            let len = part.coarsened(self.factors).volume() * self.input.dtype().size();
            let out = self.out.split_off_mut(..len).expect("there is room for the result");
            reduce(&self.input.part(&part), self.factors, self.method, self.vectors, out);
            self.done = end;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{Buffer, DType};
    use crate::kernels::reduce::method::reduced;

    #[test]
    fn steps_give_what_one_call_does() {
        for (shape, factors) in
            [([1, 701, 333], [1, 2, 2]), ([1, 700, 333], [2, 3, 3]), ([23, 90, 101], [2, 2, 2])]
        {
            let pixels = Vec::from_iter((0..volume(&shape)).map(|at| (at * at % 251) as u8));
            let (input, mut whole) = (View::dense(&pixels, DType::UInt8, &shape), Buffer::default());
            reduced(&input, &factors, Method::Mean, &mut whole);
            let mut out = vec![0; whole.len()];
            let mut following =
                IncrementalReduce::new(&input, &factors, Method::Mean, Vectors::detect(), &mut out);
            (0..pixels.len()).step_by(4099).for_each(|bytes| following.advance_to(bytes));
            assert!(following.done > 0);
            following.finish();
            assert!(out == *whole);
        }
    }
}
