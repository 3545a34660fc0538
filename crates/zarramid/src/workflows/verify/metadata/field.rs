//! The words in which the rules are written: a place in a document, and demands on what is there.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use serde_json::Value;

/// The upper end of a count that has none.
pub(super) const MANY: usize = usize::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Demand {
    Must,
    Should,
}

/// The place, how firm the rule is, and the rule as it goes on after "must" or "should".
type Fault = (String, Demand, String);

#[derive(Default)]
pub(super) struct Faults(RefCell<BTreeSet<Fault>>);

impl Faults {
    pub fn root<'a>(&'a self, document: &'a Value) -> JsonField<'a> {
        JsonField { value: Some(document), place: String::new(), faults: self }
    }

    /// These faults, but for those at a place in which `others` has a firm one.
    pub fn beyond(mut self, others: &Self) -> Self {
        let others = others.0.borrow();
        self.0.get_mut().retain(|(place, ..)| {
            let from_here = others.range((place.clone(), Demand::Must, String::new())..);
            !from_here.take_while(|other| other.0.starts_with(place)).any(|other| other.1 == Demand::Must)
        });
        self
    }

    pub fn into_sorted(self) -> BTreeSet<Fault> {
        self.0.into_inner()
    }
}

/// A place in a document. If nothing is there, it meets every demand, and so does all below it.
#[derive(Clone)]
pub(super) struct JsonField<'a> {
    pub value: Option<&'a Value>,
    place: String,
    faults: &'a Faults,
}

impl<'a> JsonField<'a> {
    fn record(&self, demand: Demand, rule: &str) {
        self.faults.0.borrow_mut().insert((self.place.clone(), demand, rule.into()));
    }

    pub fn must(&self, holds: bool, rule: &str) {
        if !holds && self.value.is_some() {
            self.record(Demand::Must, rule);
        }
    }

    pub fn should(&self, holds: bool, rule: &str) {
        if !holds && self.value.is_some() {
            self.record(Demand::Should, rule);
        }
    }

    /// What is under `chunk_key`, with no demand on either.
    pub fn get(&self, key: &str) -> Self {
        let place = if self.place.is_empty() { key.into() } else { format!("{}.{key}", self.place) };
        Self { value: self.value.and_then(|value| value.get(key)), place, faults: self.faults }
    }

    /// The items, if this is a list.
    pub fn each(&self) -> Vec<Self> {
        let item = |(at, value)| Self {
            value: Some(value),
            place: format!("{}[{at}]", self.place),
            faults: self.faults,
        };
        self.value.map_or(&[][..], list).iter().enumerate().map(item).collect()
    }

    pub fn as_str(&self) -> Option<&'a str> {
        self.value?.as_str()
    }

    pub fn has(&self, key: &str) -> bool {
        self.value.is_some_and(|value| value.get(key).is_some())
    }

    /// What is under `chunk_key` of what must be an object.
    pub fn optional(&self, key: &str) -> Self {
        self.is("be an object", Value::is_object);
        self.get(key)
    }

    pub fn required(&self, key: &str) -> Self {
        self.wanted(key, Demand::Must)
    }

    /// A key that only the strict schemas require.
    pub fn recommended(&self, key: &str) -> Self {
        self.wanted(key, Demand::Should)
    }

    fn wanted(&self, key: &str, demand: Demand) -> Self {
        let field = self.optional(key);
        if field.value.is_none() && self.value.is_some_and(Value::is_object) {
            field.record(demand, "be given");
        }
        field
    }

    pub fn is(&self, rule: &str, test: impl FnOnce(&Value) -> bool) {
        self.must(self.value.is_none_or(test), rule);
    }

    pub fn text(&self) {
        self.is("be a string", Value::is_string);
    }

    pub fn text_that(&self, rule: &str, test: impl FnOnce(&str) -> bool) {
        self.is(rule, |value| value.as_str().is_some_and(test));
    }

    pub fn one_of(&self, words: &[&str]) {
        self.text_that(&format!("be one of {words:?}"), |word| words.contains(&word));
    }

    pub fn number(&self) {
        self.is("be a number", Value::is_number);
    }

    pub fn boolean(&self) {
        self.is("be true or false", Value::is_boolean);
    }

    pub fn integer(&self) {
        self.is("be a whole number", |value| whole(value).is_some());
    }

    pub fn integer_in(&self, range: RangeInclusive<usize>) {
        let fits = |value: &Value| whole(value).is_some_and(|n| n >= 0.0 && range.contains(&(n as usize)));
        self.is(&format!("be a whole number, {}", spell(&range)), fits);
    }

    /// The items of what must be a list of this length.
    pub fn items(&self, count: RangeInclusive<usize>) -> Vec<Self> {
        match self.value.and_then(Value::as_array) {
            Some(list) => {
                self.must(count.contains(&list.len()), &format!("have a length of {}", spell(&count)))
            }
            None => self.must(false, "be a list"),
        }
        self.each()
    }

    /// [`items`](Self::items), no two of which may be equal.
    pub fn distinct_items(&self, count: RangeInclusive<usize>) -> Vec<Self> {
        let items = self.items(count);
        self.must(are_distinct(&items), "not repeat an entry");
        items
    }

    /// No two items may have the same value under `chunk_key`.
    pub fn distinct_in(&self, key: &str) {
        let values: Vec<_> = self.each().iter().map(|item| item.get(key)).collect();
        self.must(are_distinct(&values), &format!("not have the same {key} twice"));
    }
}

fn are_distinct(fields: &[JsonField]) -> bool {
    let mut seen = HashSet::new();
    fields.iter().filter_map(|field| field.value).all(|value| seen.insert(value))
}

/// JSON Schema takes 1.0 for an integer.
pub(super) fn whole(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| number.fract() == 0.0)
}

fn spell(range: &RangeInclusive<usize>) -> String {
    match (*range.start(), *range.end()) {
        (least, MANY) => format!("at least {least}"),
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    }
}

/// The items of what should be a list.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
