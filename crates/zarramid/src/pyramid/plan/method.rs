//! Detects from the pixels which method another tool used to make an image's lower levels.

use crate::base::{Buffer, DType, Dims, Region, Result, View, zip_with};
use crate::kernels::{Method, reduced};
use crate::zarr::{ChunkReader, StoredArray, StoredImage};

/// The number of patches compared along the diagonal of level 1, and their length on the last two axes.
const PATCHES: usize = 7;
const PATCH_SIDE: usize = 96;
/// Detection is skipped for larger chunks and factors.
const MAX_CHUNK_BYTES: usize = 128 << 20;
const MAX_FACTOR: usize = 4;

/// Returns the method that reproduces level 1 of `image` exactly; `None` for the mean or an unknown method.
///
/// `Nearest` stands for picking any one pixel of each window, since tools differ in which they pick.
pub(super) fn detect_method(image: &StoredImage) -> Result<Option<Method>> {
    let ([(_, above), (_, below), ..], Some(factors)) = (&image.levels[..], image.steps().into_iter().next())
    else {
        return Ok(None);
    };
    let Some(patches) = PatchGeometry::new(above, below, factors) else { return Ok(None) };
    let (mut above_reader, mut below_reader) = (ChunkReader::new(above), ChunkReader::new(below));
    let (mut input, mut expected) = (Buffer::default(), Buffer::default());
    let mut matches = Vec::new();
    for number in 0..PATCHES {
        let (input_region, patch) = patches.regions(number);
        above_reader.gather(&input_region, &mut input, || Ok(()))?;
        below_reader.gather(&patch, &mut expected, || Ok(()))?;
        let pixels = View::dense(&input, above.dtype.numeric(), &input_region.shape);
        matches.extend(patches.matching_methods(&pixels, &expected, above.dtype));
    }
    Ok(common_method(&matches))
}

/// Where the compared patches lie in levels 0 and 1.
struct PatchGeometry {
    factors: Dims,
    /// The part of level 1 that patches may cover.
    bounds: Dims,
    /// The shape of a patch in level 1.
    shape: Dims,
    /// The number of offsets to try for `Nearest`, per axis.
    offsets: Dims,
}

impl PatchGeometry {
    /// Returns `None` if the levels can't be compared, or only at too high a cost.
    fn new(above: &StoredArray, below: &StoredArray, factors: Dims) -> Option<Self> {
        let rank = factors.len();
        // Leave out the last window, so that a patch can be shifted by a whole window.
        let bounds = Dims::from_iter((0..rank).map(|axis| match factors[axis] {
            1 => above.shape[axis].min(below.shape[axis]),
            factor => (above.shape[axis] / factor).saturating_sub(1).min(below.shape[axis]),
        }));
        let is_costly = above.chunk_bytes().max(below.chunk_bytes()) > MAX_CHUNK_BYTES
            || factors.iter().any(|&factor| factor > MAX_FACTOR);
        if is_costly || above.dtype != below.dtype || bounds.contains(&0) {
            return None;
        }
        let shape =
            (0..rank).map(|axis| bounds[axis].min(if axis + 2 < rank { 1 } else { PATCH_SIDE })).collect();
        let offsets = factors.iter().map(|&factor| factor + usize::from(factor > 1)).collect();
        Some(Self { factors, bounds, shape, offsets })
    }

    fn to_level_0(&self, values: &[usize]) -> Dims {
        zip_with(values, &self.factors, |value, factor| value * factor)
    }

    /// Returns the regions of patch `number` in level 0 (with room for every offset) and in level 1.
    fn regions(&self, number: usize) -> (Region, Region) {
        let start =
            zip_with(&self.bounds, &self.shape, |bound, length| (bound - length) * number / (PATCHES - 1));
        let padded =
            zip_with(&self.to_level_0(&self.shape), &self.offsets, |length, offsets| length + offsets - 1);
        (Region::new(&self.to_level_0(&start), &padded), Region::new(&start, &self.shape))
    }

    /// Returns the methods that reduce `pixels` to `expected`, or `None` if the mean does.
    fn matching_methods(&self, pixels: &View, expected: &[u8], dtype: DType) -> Option<Vec<Method>> {
        let (windows, mut result) = (self.to_level_0(&self.shape), Buffer::default());
        let mut matches = |method: Method, offset: &[usize]| {
            method.check(dtype).is_ok() && {
                reduced(&pixels.part(&Region::new(offset, &windows)), &self.factors, method, &mut result);
                *result == *expected
            }
        };
        let origin = Dims::from_elem(0, self.factors.len());
        if matches(Method::Mean, &origin) {
            return None;
        }
        let mut methods = vec![Method::Max, Method::Min, Method::ModeNonzero, Method::Mode];
        methods.retain(|&method| matches(method, &origin));
        if Region::whole(&self.offsets).indices().any(|offset| matches(Method::Nearest, &offset)) {
            methods.push(Method::Nearest);
        }
        Some(methods)
    }
}

/// Returns the first method that matches every patch, or else `Nearest` if it matches most of them.
fn common_method(matches: &[Vec<Method>]) -> Option<Method> {
    let count = |method| matches.iter().filter(|methods| methods.contains(&method)).count();
    let unanimous = matches.iter().flatten().copied().find(|&method| count(method) == matches.len());
    // Along an axis of odd length, the picked pixel shifts at some point, so one patch may not match.
    unanimous.or((2 * count(Method::Nearest) > matches.len()).then_some(Method::Nearest))
}
