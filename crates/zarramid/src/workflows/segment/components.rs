//! The objects of a mask.

use crate::base::volume;

/// For each pixel of a `mask` of `shape`, 0 or the number of its connected component. Pixels that share a face are connected.
pub(super) fn components(mask: &[u8], shape: &[usize]) -> Vec<u32> {
    let strides = Vec::from_iter((0..shape.len()).map(|axis| volume(&shape[axis + 1..])));
    // Each set of numbers is a tree, whose root is its lowest.
    let (mut ids, mut parents) = (vec![0_u32; mask.len()], vec![0_u32]);
    for place in (0..mask.len()).filter(|&place| mask[place] != 0) {
        let mut own = 0;
        for (&stride, &length) in strides.iter().zip(shape) {
            let before = if place >= stride { ids[place - stride] } else { 0 };
            if before != 0 && before != own && place / stride % length > 0 {
                let other = root(&mut parents, before);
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
        ids[place] = own;
    }
    ids.iter_mut().for_each(|id| *id = root(&mut parents, *id));
    ids
}

fn root(parents: &mut [u32], mut id: u32) -> u32 {
    while parents[id as usize] != id {
        parents[id as usize] = parents[parents[id as usize] as usize];
        id = parents[id as usize];
    }
    id
}
