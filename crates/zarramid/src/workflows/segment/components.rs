//! Connected components of a boolean mask.

use crate::base::volume;

/// Returns the component number of each pixel, or 0 for the background. Pixels that share a face connect.
pub(super) fn components(mask: &[u8], shape: &[usize]) -> Vec<u32> {
    let strides = Vec::from_iter((0..shape.len()).map(|axis| volume(&shape[axis + 1..])));
    // A union-find, in which the root of each set is its lowest number.
    let (mut ids, mut parents) = (vec![0_u32; mask.len()], vec![0_u32]);
    for pixel_index in (0..mask.len()).filter(|&pixel_index| mask[pixel_index] != 0) {
        let mut own = 0;
        for (&stride, &length) in strides.iter().zip(shape) {
            let before = if pixel_index >= stride { ids[pixel_index - stride] } else { 0 };
            if before != 0 && before != own && pixel_index / stride % length > 0 {
                let other = find_root(&mut parents, before);
                if own != 0 {
                    parents[own.max(other) as usize] = own.min(other);
                }
                own = if own == 0 { other } else { own.min(other) };
            }
        }
        if own == 0 {
            own = parents.len() as u32;
            parents.push(own);
        }
        ids[pixel_index] = own;
    }
    ids.iter_mut().for_each(|id| *id = find_root(&mut parents, *id));
    ids
}

fn find_root(parents: &mut [u32], mut id: u32) -> u32 {
    while parents[id as usize] != id {
        parents[id as usize] = parents[parents[id as usize] as usize];
        id = parents[id as usize];
    }
    id
}
