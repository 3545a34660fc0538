//! Linear blending of overlapping tiles.
//!
//! A tile's weight at a pixel is the product, over the space axes, of the distance to the tile's nearer edge.
//! The mean is taken of the differences from the first tile, so equal pixels come back bit for bit.

use std::ops::Range;

use crate::base::{Region, View, to_f16, with_type, zip_with};

/// What one tile adds to a blend.
pub(crate) struct BlendLayer<'a> {
    /// The place of the whole tile.
    pub tile: &'a Region,
    /// The place of `pixels`, which are a plain view.
    pub part: Region,
    pub pixels: View<'a>,
}

trait Blendable: bytemuck::Pod + PartialEq {
    fn minus(self, base: Self) -> f64;
    /// Adds `shift`, and rounds to the nearest value with halves to even.
    fn plus(self, shift: f64) -> Self;
}

macro_rules! blendable {
    ($($T:ty),* => |$value:ident, $base:ident| $minus:expr, |$start:ident, $shift:ident| $plus:expr) => {$(
        impl Blendable for $T {
            #[inline(always)]
            fn minus(self, $base: Self) -> f64 {
                let $value = self;
                $minus
            }

            #[inline(always)]
            fn plus(self, $shift: f64) -> Self {
                let $start = self;
                $plus
            }
        }
    )*};
}

blendable!(u8, u16, u32, i8, i16, i32 =>
    |value, base| f64::from(value) - f64::from(base),
    |base, shift| (f64::from(base) + shift).round_ties_even() as Self);
// These don't fit a float, so only the shift passes through one.
blendable!(u64, i64 =>
|value, base| (i128::from(value) - i128::from(base)) as f64,
|base, shift| {
    let sum = i128::from(base & !1) + ((base & 1) as f64 + shift).round_ties_even() as i128;
    sum.clamp(Self::MIN.into(), Self::MAX.into()) as Self
});
blendable!(half::f16 =>
    |value, base| f64::from(value) - f64::from(base),
    |base, shift| if base.is_finite() { to_f16(f64::from(base) + shift) } else { base });
blendable!(f32 =>
    |value, base| f64::from(value) - f64::from(base),
    |base, shift| if base.is_finite() { (f64::from(base) + shift) as Self } else { base });
blendable!(f64 => |value, base| value - base, |base, shift| if base.is_finite() { base + shift } else { base });

/// Blends `layers` into the dense pixels `out`. The first layer spans all the others, and gives `out` its shape.
/// The axes from `first_space_axis` on are those of space.
pub(crate) fn blend(layers: &[BlendLayer], first_space_axis: usize, out: &mut [u8]) {
    with_type!(layers[0].pixels.dtype(), T => blend_rows::<T>(layers, first_space_axis, bytemuck::cast_slice_mut(out)))
}

fn edge_distance(tile: &Range<usize>, at: usize) -> f64 {
    (at - tile.start + 1).min(tile.end - at) as f64
}

fn blend_rows<T: Blendable>(layers: &[BlendLayer], first_space_axis: usize, out: &mut [T]) {
    let area = &layers[0].part;
    let last = area.shape.len() - 1;
    let width = area.shape[last];
    let along_row = |layer: &BlendLayer| {
        let [tile, part] =
            [layer.tile, &layer.part].map(|it| it.start[last]..it.start[last] + it.shape[last]);
        Vec::from_iter(part.map(|at| edge_distance(&tile, at)))
    };
    let ramps = Vec::from_iter(layers.iter().map(along_row));
    let (mut shifts, mut weights) = (vec![0.0; width], vec![0.0; width]);
    let starts = area.with_range(last, 0..1).indices();
    for (mut index, out) in starts.zip(out.chunks_exact_mut(width)) {
        shifts.fill(0.0);
        weights.fill(0.0);
        for (number, (BlendLayer { tile, part, pixels }, ramp)) in layers.iter().zip(&ramps).enumerate() {
            index[last] = part.start[last];
            if !part.contains(&index) {
                continue;
            }
            let across = tile.ranges().zip(&index).take(last).skip(first_space_axis);
            let across: f64 = across.map(|(tile, &at)| edge_distance(&tile, at)).product();
            let within = zip_with(&index, &part.start, |at, start| at - start);
            let row = pixels.rows_at(&within).get::<T>(0, ramp.len());
            if number == 0 {
                out.copy_from_slice(row);
            }
            let from = part.start[last] - area.start[last];
            let sums = shifts[from..].iter_mut().zip(&mut weights[from..]);
            for ((shift, weight), ((&value, &base), along)) in
                sums.zip(row.iter().zip(&out[from..]).zip(ramp))
            {
                *weight += across * along;
                *shift += if value == base { 0.0 } else { across * along * value.minus(base) };
            }
        }
        for (pixel, (shift, weight)) in out.iter_mut().zip(shifts.iter().zip(&weights)) {
            *pixel = if *shift == 0.0 { *pixel } else { pixel.plus(shift / weight) };
        }
    }
}
