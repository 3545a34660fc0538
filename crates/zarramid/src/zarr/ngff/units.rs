//! Units of length and time: their NGFF names, other spellings and sizes.

use Quantity::{Length, Time};

/// The SI prefixes of NGFF's units, with their symbols and powers of ten.
const PREFIXES: [(&str, &str, i32); 20] = [
    ("", "", 0),
    ("yocto", "y", -24),
    ("zepto", "z", -21),
    ("atto", "a", -18),
    ("femto", "f", -15),
    ("pico", "p", -12),
    ("nano", "n", -9),
    ("micro", "u", -6),
    ("milli", "m", -3),
    ("centi", "c", -2),
    ("deci", "d", -1),
    ("hecto", "h", 2),
    ("kilo", "k", 3),
    ("mega", "M", 6),
    ("giga", "G", 9),
    ("tera", "T", 12),
    ("peta", "P", 15),
    ("exa", "E", 18),
    ("zetta", "Z", 21),
    ("yotta", "Y", 24),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quantity {
    Length,
    Time,
}

/// Units that take every prefix: the name, the symbol and what they measure.
const BASES: [(&str, &str, Quantity); 2] = [("meter", "m", Length), ("second", "s", Time)];

/// Other units and spellings: the NGFF name, the spellings in lower case, and the size.
const OTHERS: [(&str, &[&str], Quantity, f64); 12] = [
    ("micrometer", &["micron", "micro meter", "um"], Length, 1e-6),
    ("angstrom", &["å", "ångström", "ångstrom", "angström", "a"], Length, 1e-10),
    ("inch", &["in", "inches", "\""], Length, 0.0254),
    ("foot", &["ft", "feet"], Length, 0.3048),
    ("yard", &["yd"], Length, 0.9144),
    ("mile", &["mi"], Length, 1609.344),
    ("parsec", &["pc"], Length, 3.085_677_581_491_367e16),
    ("millisecond", &["msec"], Time, 1e-3),
    ("second", &["sec"], Time, 1.0),
    ("minute", &["min"], Time, 60.0),
    ("hour", &["h", "hr"], Time, 3600.0),
    ("day", &["d"], Time, 86400.0),
];

/// A unit that NGFF knows.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Unit {
    pub name: String,
    pub quantity: Quantity,
    /// In metres or seconds.
    pub size: f64,
}

/// Whether `text` means "no unit".
pub(crate) fn is_none(text: &str) -> bool {
    ["", "pixel", "pixels", "px", "frame", "frames", "none"].contains(&text.trim().to_lowercase().as_str())
}

/// Parses a unit's name or symbol.
pub(crate) fn parse(text: &str) -> Option<Unit> {
    let symbol = text.trim().replace(['µ', 'μ'], "u");
    let word = symbol.to_lowercase().replace("metre", "meter");
    let spells = |name: &str| word == name || (name.len() > 2 && word.strip_suffix('s') == Some(name));
    for (base, base_symbol, quantity) in BASES {
        for (prefix, prefix_symbol, power) in PREFIXES {
            let name = format!("{prefix}{base}");
            if spells(&name) || symbol.strip_prefix(prefix_symbol) == Some(base_symbol) {
                // The last digit of `powi` differs between platforms.
                return Some(Unit { name, quantity, size: format!("1e{power}").parse().ok()? });
            }
        }
    }
    let other =
        OTHERS.iter().find(|(name, spellings, ..)| spells(name) || spellings.iter().any(|s| spells(s)));
    other.map(|&(name, _, quantity, size)| Unit { name: name.into(), quantity, size })
}

/// Converts between two units of the same quantity.
pub(crate) fn convert(value: f64, from: &str, to: &str) -> Option<f64> {
    let (from, to) = (parse(from)?, parse(to)?);
    let converted = if from == to { value } else { rounded(value * from.size / to.size) };
    (from.quantity == to.quantity && converted.is_finite()).then_some(converted)
}

/// Rounds to 15 digits. Powers of ten aren't exact in binary, and this keeps 1.5 mm at 1500 µm.
pub(crate) fn rounded(value: f64) -> f64 {
    format!("{value:.14e}").parse().unwrap_or(value)
}

/// Returns the NGFF name of a unit found in a file. An unknown unit is kept as it is.
pub(crate) fn normalized(text: &str) -> Option<String> {
    (!is_none(text)).then(|| parse(text).map_or_else(|| text.trim().to_owned(), |unit| unit.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversions_keep_round_numbers_round() {
        assert_eq!(convert(1.5, "mm", "micrometer"), Some(1500.0));
        assert_eq!(convert(-250.0, "nm", "micrometer"), Some(-0.25));
        assert_eq!(convert(1.0, "reference frame", "micrometer"), None);
        assert_eq!(convert(1.0, "s", "micrometer"), None);
    }

    #[test]
    fn spellings_become_the_ngff_name() {
        for text in ["um", "µm", "μm", "micron", "Microns", "micrometre", "micrometers"] {
            assert_eq!(normalized(text).as_deref(), Some("micrometer"), "{text}");
        }
        for (text, name) in [("ms", "millisecond"), ("Mm", "megameter"), ("min", "minute"), ("Å", "angstrom")]
        {
            assert_eq!(normalized(text).as_deref(), Some(name));
        }
        assert_eq!(normalized("pixel"), None);
        assert_eq!(parse("furlong"), None);
    }
}
