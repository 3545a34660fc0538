//! Rules for the axes and transformations of a `multiscales` entry.

use crate::workflows::verify::metadata::field::JsonField;
use crate::workflows::verify::metadata::spec_version::SpecVersion;
use crate::zarr::units;

pub(super) fn check_multiscale(entry: &JsonField, spec: SpecVersion) {
    entry.get("datasets").distinct_in("path");
    if spec == SpecVersion::V0_6 {
        return check_coordinate_systems(entry);
    }
    let rank = check_axes(&entry.get("axes"));
    let owners = entry.get("datasets").each().into_iter().chain([entry.clone()]);
    let lists: Vec<_> = owners.map(|owner| owner.get("coordinateTransformations")).collect();
    lists.iter().for_each(check_order);
    check_lengths(lists.iter().flat_map(JsonField::each), rank);
}

/// Checks an entry of 0.6, where the axes belong to the coordinate system that all levels map to.
fn check_coordinate_systems(entry: &JsonField) {
    let systems = entry.get("coordinateSystems");
    systems.distinct_in("name");
    let (mut level_system, mut steps) = (None, Vec::new());
    for dataset in entry.get("datasets").each() {
        for step in dataset.get("coordinateTransformations").each() {
            let (input, output) = (step.get("input").get("path"), step.get("output").get("name"));
            let path = dataset.get("path").as_str();
            input.must(path.is_none() || input.as_str() == path, "be the dataset's own path");
            let first: &JsonField = level_system.get_or_insert_with(|| output.clone());
            output.must(first.value.is_none() || output.value == first.value, "be the same for all datasets");
            check_order(&step.get("transformations"));
            steps.extend(step.get("transformations").each().into_iter().chain([step]));
        }
    }
    let (Some(name), systems @ [_, ..]) = (level_system, &systems.each()[..]) else { return };
    let system = systems.iter().find(|system| system.get("name").value == name.value);
    name.must(system.is_some(), "name one of the coordinateSystems");
    check_lengths(steps.into_iter(), system.and_then(|system| check_axes(&system.get("axes"))));
}

/// Checks the axes, and returns their number if it is valid.
fn check_axes(axes: &JsonField) -> Option<usize> {
    axes.distinct_in("name");
    let listed = axes.each();
    let kinds: Vec<_> = listed.iter().map(|axis| axis.get("type").as_str()).collect();
    for (axis, kind) in listed.iter().zip(&kinds) {
        axis.should(kind.is_some(), "have a type");
        let unit = axis.get("unit");
        if let (Some(name), Some(kind @ ("space" | "time"))) = (unit.as_str(), *kind) {
            let suits = |known: units::Unit| (known.quantity == units::Quantity::Length) == (kind == "space");
            let is_known = units::parse(name).filter(|known| known.name == name).is_some_and(suits);
            unit.should(is_known, &format!("be one of the specification's units of {kind}"));
        }
    }
    if !kinds.iter().all(|&kind| kind == Some("array")) {
        let sort_key = |kind: &Option<&str>| match *kind {
            Some("time") => 0,
            Some("space") => 2,
            _ => 1,
        };
        let count = |wanted| kinds.iter().filter(|kind| sort_key(kind) == wanted).count();
        let is_possible = count(0) <= 1 && count(1) <= 1 && (2..=3).contains(&count(2));
        axes.must(is_possible, "have 2 or 3 of type space, at most one of time, and at most one other");
        axes.must(
            !is_possible || kinds.iter().map(sort_key).is_sorted(),
            "be in the order time, channel, space",
        );
    }
    Some(listed.len()).filter(|rank| (2..=5).contains(rank))
}

fn check_order(list: &JsonField) {
    let kinds: Vec<_> = list.each().iter().filter_map(|step| step.get("type").as_str()).collect();
    let holds = matches!(kinds[..], ["scale"] | ["scale", "translation"]);
    list.must(holds, "be a scale, and then at most one translation");
}

/// Reports only the first vector of the wrong length, since the real mistake may be in the axes.
fn check_lengths<'a>(steps: impl Iterator<Item = JsonField<'a>>, rank: Option<usize>) {
    let Some(rank) = rank else { return };
    let mut vectors = steps.flat_map(|step| [step.get("scale"), step.get("translation")]);
    let has_wrong_length =
        |vector: &JsonField| vector.value.and_then(|it| it.as_array()).is_some_and(|it| it.len() != rank);
    if let Some(wrong) = vectors.find(has_wrong_length) {
        wrong.must(false, &format!("have one number for each of the {rank} axes"));
    }
}
