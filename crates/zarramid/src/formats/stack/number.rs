//! Numbers in file names, and natural sort order.

use std::cmp::Ordering;

/// A decimal number of any length, so that time stamps aren't rounded.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Number {
    is_negative: bool,
    /// Without leading zeros.
    whole: String,
    /// Without trailing zeros.
    fraction: String,
}

impl Number {
    /// Parses digits with an optional minus sign and decimal point.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
        if [whole, fraction].iter().any(|part| part.is_empty() || leading_digits(part) < part.len()) {
            return None;
        }
        let (whole, fraction) =
            (whole.trim_start_matches('0').to_owned(), fraction.trim_end_matches('0').to_owned());
        Some(Self {
            is_negative: digits != text && !(whole.is_empty() && fraction.is_empty()),
            whole,
            fraction,
        })
    }

    pub fn decimals(&self) -> usize {
        self.fraction.len()
    }

    /// Returns the number times 10 to the power of `decimals`, or `None` on overflow.
    pub fn scaled(&self, decimals: usize) -> Option<i64> {
        format!("{}0{}{:0<decimals$}", if self.is_negative { "-" } else { "" }, self.whole, self.fraction)
            .parse()
            .ok()
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        let size = (self.whole.len(), &self.whole, &self.fraction).cmp(&(
            other.whole.len(),
            &other.whole,
            &other.fraction,
        ));
        other.is_negative.cmp(&self.is_negative).then(if self.is_negative { size.reverse() } else { size })
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// Splits a name into texts and the numbers between them. A `-` after a word, as in `z-1`, isn't a sign.
pub(super) fn split(name: &str) -> (Vec<&str>, Vec<&str>) {
    let (mut texts, mut numbers, mut rest) = (Vec::new(), Vec::new(), name);
    while let Some(first) = rest.find(|c: char| c.is_ascii_digit()) {
        let mut end = first + leading_digits(&rest[first..]);
        end += rest[end..]
            .strip_prefix('.')
            .map(leading_digits)
            .filter(|&count| count > 0)
            .map_or(0, |count| count + 1);
        let before_sign = rest[..first]
            .strip_suffix('-')
            .filter(|text| text.ends_with(['_', '=', '(']) || text.is_empty() && texts.is_empty());
        let start = before_sign.map_or(first, str::len);
        texts.push(&rest[..start]);
        numbers.push(&rest[start..end]);
        rest = &rest[end..];
    }
    texts.push(rest);
    (texts, numbers)
}

/// Returns a sort key that puts `z2` before `z10`, and is equal for `z2` and `Z02`.
pub(super) fn natural_key(name: &str) -> Vec<(String, Option<Number>)> {
    let (texts, numbers) = split(name);
    texts
        .into_iter()
        .map(str::to_lowercase)
        .zip(numbers.into_iter().map(Number::parse).chain([None]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_their_value() {
        let names = [
            "a",
            "a0",
            "a2",
            "A3.02",
            "a3.1",
            "a10",
            "a99999999999999999999999",
            "a-1",
            "a-2",
            "a_-2",
            "a_-1.5",
            "a_1",
        ];
        assert!(names.map(natural_key).is_sorted_by(|a, b| a < b));
        assert_eq!(natural_key("z2_-0"), natural_key("Z002.0_0"));
    }
}
