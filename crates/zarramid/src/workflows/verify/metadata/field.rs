//! A small vocabulary for writing validation rules on the fields of a JSON document.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use serde_json::Value;

/// The upper bound of an unlimited count.
pub(super) const MANY: usize = usize::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    Must,
    Should,
}

/// The field's path, the severity, and the text that follows "must" or "should" in the message.
type Violation = (String, Severity, String);

#[derive(Default)]
pub(super) struct Violations(RefCell<BTreeSet<Violation>>);

impl Violations {
    pub fn root<'a>(&'a self, document: &'a Value) -> JsonField<'a> {
        JsonField { value: Some(document), path: String::new(), violations: self }
    }

    /// Drops the violations of fields at or below which `others` already has a "must" violation.
    pub fn without_those_in(mut self, others: &Self) -> Self {
        let others = others.0.borrow();
        self.0.get_mut().retain(|(path, ..)| {
            let from_here = others.range((path.clone(), Severity::Must, String::new())..);
            !from_here.take_while(|other| other.0.starts_with(path)).any(|other| other.1 == Severity::Must)
        });
        self
    }

    pub fn into_sorted(self) -> BTreeSet<Violation> {
        self.0.into_inner()
    }
}

/// A field of a document. An absent field passes every check, and so do its children.
#[derive(Clone)]
pub(super) struct JsonField<'a> {
    pub value: Option<&'a Value>,
    path: String,
    violations: &'a Violations,
}

impl<'a> JsonField<'a> {
    fn record(&self, severity: Severity, rule: &str) {
        self.violations.0.borrow_mut().insert((self.path.clone(), severity, rule.into()));
    }

    pub fn must(&self, holds: bool, rule: &str) {
        if !holds && self.value.is_some() {
            self.record(Severity::Must, rule);
        }
    }

    pub fn should(&self, holds: bool, rule: &str) {
        if !holds && self.value.is_some() {
            self.record(Severity::Should, rule);
        }
    }

    /// Returns the child `key`, without checking anything.
    pub fn get(&self, key: &str) -> Self {
        let path = if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) };
        Self { value: self.value.and_then(|value| value.get(key)), path, violations: self.violations }
    }

    /// Returns the items, or none if this isn't a list.
    pub fn each(&self) -> Vec<Self> {
        let item = |(at, value)| Self {
            value: Some(value),
            path: format!("{}[{at}]", self.path),
            violations: self.violations,
        };
        self.value.map_or(&[][..], list).iter().enumerate().map(item).collect()
    }

    pub fn as_str(&self) -> Option<&'a str> {
        self.value?.as_str()
    }

    pub fn has(&self, key: &str) -> bool {
        self.value.is_some_and(|value| value.get(key).is_some())
    }

    /// Checks that this is an object, and returns its child `key`.
    pub fn optional(&self, key: &str) -> Self {
        self.is("be an object", Value::is_object);
        self.get(key)
    }

    pub fn required(&self, key: &str) -> Self {
        self.expected(key, Severity::Must)
    }

    /// Returns the child `key`, which only the strict schemas require.
    pub fn recommended(&self, key: &str) -> Self {
        self.expected(key, Severity::Should)
    }

    fn expected(&self, key: &str, severity: Severity) -> Self {
        let field = self.optional(key);
        if field.value.is_none() && self.value.is_some_and(Value::is_object) {
            field.record(severity, "be given");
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
        self.is(&format!("be a whole number, {}", describe_range(&range)), fits);
    }

    /// Checks that this is a list with a length in `count`, and returns its items.
    pub fn items(&self, count: RangeInclusive<usize>) -> Vec<Self> {
        match self.value.and_then(Value::as_array) {
            Some(list) => self
                .must(count.contains(&list.len()), &format!("have a length of {}", describe_range(&count))),
            None => self.must(false, "be a list"),
        }
        self.each()
    }

    /// Like [`Self::items`], but also checks that no two items are equal.
    pub fn distinct_items(&self, count: RangeInclusive<usize>) -> Vec<Self> {
        let items = self.items(count);
        self.must(are_distinct(&items), "not repeat an entry");
        items
    }

    /// Checks that no two items have the same value for `key`.
    pub fn distinct_in(&self, key: &str) {
        let values: Vec<_> = self.each().iter().map(|item| item.get(key)).collect();
        self.must(are_distinct(&values), &format!("not have the same {key} twice"));
    }
}

fn are_distinct(fields: &[JsonField]) -> bool {
    let mut seen = HashSet::new();
    fields.iter().filter_map(|field| field.value).all(|value| seen.insert(value))
}

/// Returns the value if it is a whole number. JSON Schema counts 1.0 as an integer.
pub(super) fn whole(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| number.fract() == 0.0)
}

fn describe_range(range: &RangeInclusive<usize>) -> String {
    match (*range.start(), *range.end()) {
        (min, MANY) => format!("at least {min}"),
        (min, max) if min == max => min.to_string(),
        (min, max) => format!("{min} to {max}"),
    }
}

/// Returns the items of a JSON array, or none for any other value.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
