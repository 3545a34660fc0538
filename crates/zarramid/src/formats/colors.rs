//! The channels of colour pictures, and the colours of light.

use crate::base::DType;
use crate::zarr::{Channel, Color};

pub(super) const WHITE: Color = Color([255; 3]);

/// Returns the values that `bits` bits of an unsigned `dtype` can hold. 0 stands for all its bits.
pub(super) fn full_range(dtype: DType, bits: u32) -> Option<(f64, f64)> {
    let (_, highest) = dtype.integer_range().filter(|&(lowest, _)| lowest == 0)?;
    let top = if (1..64).contains(&bits) { highest.min((1 << bits) - 1) } else { highest };
    Some((0.0, top as f64))
}

/// Returns red, green and blue. They share one `window`, since separate ones would change the hues.
pub(super) fn rgb_channels(window: Option<(f64, f64)>) -> [Channel; 3] {
    [("red", [255, 0, 0]), ("green", [0, 255, 0]), ("blue", [0, 0, 255])].map(|(name, color)| Channel {
        name: Some(name.into()),
        color: Some(Color(color)),
        window,
        ..Channel::default()
    })
}

/// Returns the channels of a colour picture with three or four `samples`.
pub(super) fn picture_channels(window: Option<(f64, f64)>, samples: usize) -> impl Iterator<Item = Channel> {
    rgb_channels(window).into_iter().chain([alpha_channel(window)]).take(samples)
}

/// Returns a channel for transparency, which viewers leave switched off.
pub(super) fn alpha_channel(window: Option<(f64, f64)>) -> Channel {
    hidden(Channel { name: Some("alpha".into()), color: Some(WHITE), window, ..Channel::default() })
}

pub(super) fn hidden(mut channel: Channel) -> Channel {
    channel.extra.insert("active".into(), false.into());
    channel
}

/// Returns `channel` with `prefix` before its name, to tell the samples of several pictures apart.
pub(super) fn prefixed(channel: Channel, prefix: &str) -> Channel {
    Channel { name: channel.name.map(|name| format!("{prefix} {name}")), ..channel }
}

/// Returns `rgb`, unless it is black. A black channel would be invisible, so that means "not set".
pub(super) fn visible_color(rgb: [u8; 3]) -> Option<Color> {
    (rgb != [0; 3]).then_some(Color(rgb))
}

/// Returns the usual display colour for light that is emitted at this wavelength.
pub(super) fn color_of_wavelength(nanometers: f64) -> Option<Color> {
    Some(Color(match nanometers as u32 {
        300..470 => [0, 0, 255],
        470..500 => [0, 255, 255],
        500..550 => [0, 255, 0],
        550..580 => [255, 255, 0],
        580..650 => [255, 0, 0],
        650..900 => [255, 0, 255],
        _ => return None,
    }))
}
