//! Telling from the pixels how another tool has made an image's lower levels.

use crate::base::{Buffer, Dims, Region, Result, View, zip_with};
use crate::kernels::{Method, reduced};
use crate::zarr::{ChunkReader, StoredImage};

/// This many patches of level 1 are looked at, along its diagonal, each this long on the last two axes.
const PATCHES: usize = 7;
const PATCH_SIDE: usize = 96;
/// Larger chunks and windows are not worth a look.
const MOST_CHUNK_BYTES: usize = 128 << 20;
const MOST_FACTOR: usize = 4;

/// The method that gives level 1 of `image` exactly, unless that is the mean or none of ours.
///
/// `Nearest` stands for taking any one place in each window, as tools differ in which.
pub(super) fn method_in_levels(image: &StoredImage) -> Result<Option<Method>> {
    let ([(_, above), (_, below), ..], Some(factors)) = (&image.levels[..], image.steps().into_iter().next())
    else {
        return Ok(None);
    };
    let rank = factors.len();
    // A patch stays clear of the last window, so that it can be shifted by a whole one.
    let room = Dims::from_iter((0..rank).map(|axis| match factors[axis] {
        1 => above.shape[axis].min(below.shape[axis]),
        factor => (above.shape[axis] / factor).saturating_sub(1).min(below.shape[axis]),
    }));
    let is_large = [above, below].iter().any(|level| level.chunk_bytes() > MOST_CHUNK_BYTES);
    if is_large
        || above.dtype != below.dtype
        || room.contains(&0)
        || factors.iter().any(|&it| it > MOST_FACTOR)
    {
        return Ok(None);
    }
    let shape =
        Dims::from_iter((0..rank).map(|axis| room[axis].min(if axis + 2 < rank { 1 } else { PATCH_SIDE })));
    let (windows, shifts) = (
        zip_with(&shape, &factors, |n, f| n * f),
        Dims::from_iter(factors.iter().map(|&f| f + usize::from(f > 1))),
    );
    let outer = zip_with(&windows, &shifts, |length, shifts| length + shifts - 1);

    let (mut readers, [mut large, mut small]) =
        ([above, below].map(ChunkReader::new), [(); 2].map(|()| Buffer::default()));
    // For each patch that isn't the mean, the methods that give it.
    let mut fitting: Vec<Vec<Method>> = Vec::new();
    for patch in 0..PATCHES {
        let start = zip_with(&room, &shape, |room, length| (room - length) * patch / (PATCHES - 1));
        readers[0].gather(
            &Region::new(&zip_with(&start, &factors, |at, f| at * f), &outer),
            &mut large,
            || Ok(()),
        )?;
        readers[1].gather(&Region::new(&start, &shape), &mut small, || Ok(()))?;
        let (pixels, mut made) = (View::dense(&large, above.dtype.numeric(), &outer), Buffer::default());
        let mut gives = |method: Method, shift: &[usize]| {
            method.check(above.dtype).is_ok() && {
                reduced(&pixels.part(&Region::new(shift, &windows)), &factors, method, &mut made);
                *made == *small
            }
        };
        let origin = Dims::from_elem(0, rank);
        if !gives(Method::Mean, &origin) {
            let exact = [Method::Max, Method::Min, Method::ModeNonzero, Method::Mode];
            let mut methods = Vec::from_iter(exact.into_iter().filter(|&method| gives(method, &origin)));
            methods.extend(
                Region::whole(&shifts)
                    .indices()
                    .any(|shift| gives(Method::Nearest, &shift))
                    .then_some(Method::Nearest),
            );
            fitting.push(methods);
        }
    }
    let count = |method| fitting.iter().filter(|methods| methods.contains(&method)).count();
    let always = fitting.iter().flatten().copied().find(|&method| count(method) == fitting.len());
    // Where a length is odd, the place that is taken moves on somewhere along it.
    Ok(always.or((2 * count(Method::Nearest) > fitting.len()).then_some(Method::Nearest)))
}
