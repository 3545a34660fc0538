//! The setups, time points and transformations in BigDataViewer's XML.

use std::collections::{HashMap, HashSet};

use roxmltree::Node;

use crate::formats::dimensions::MAX_PLANES;
use crate::formats::xml::{all_at, child, children, number, text, text_number};

/// Three rows of four numbers, which map x, y and z to the world.
pub(super) type Affine = [[f64; 4]; 3];

pub(super) struct ViewSetup<'a> {
    pub id: u32,
    pub name: Option<&'a str>,
    /// Along x, y and z.
    pub size: Option<[usize; 3]>,
    pub voxel_size: Option<([f64; 3], &'a str)>,
    /// The channel's id and name.
    pub channel: Option<(&'a str, &'a str)>,
    /// The other attributes, such as the tile or the angle, each with the name of its value.
    pub others: Vec<(&'a str, &'a str)>,
}

pub(super) struct SpimData<'a> {
    pub setups: Vec<ViewSetup<'a>>,
    pub times: Vec<u32>,
    /// The time points and setups that were not recorded.
    pub missing: HashSet<(u32, u32)>,
    /// The transformation of each time point and setup.
    pub registrations: HashMap<(u32, u32), Affine>,
}

impl<'a> SpimData<'a> {
    pub fn parse(root: Node<'a, 'a>) -> Result<Self, &'static str> {
        let mut names = HashMap::new();
        for attribute in all_at(root, "SequenceDescription/ViewSetups/Attributes") {
            let entry =
                |value| Some(((attribute.attribute("name")?, text(value, "id")?), text(value, "name")?));
            names.extend(attribute.children().filter_map(entry));
        }
        let setup = |node: Node<'a, 'a>| {
            let named = |it: Node<'a, 'a>| {
                let (kind, id) = (it.tag_name().name(), it.text()?.trim());
                Some((kind, id, names.get(&(kind, id)).copied().unwrap_or(id)))
            };
            let attributes =
                child(node, "attributes").into_iter().flat_map(|it| it.children().filter(Node::is_element));
            let (channel, others): (Vec<_>, Vec<_>) =
                attributes.filter_map(named).partition(|it| it.0 == "channel");
            Some(ViewSetup {
                id: text_number(node, "id")?,
                name: text(node, "name"),
                size: text(node, "size").and_then(list),
                voxel_size: text(node, "voxelSize/size")
                    .and_then(list)
                    .map(|it| (it, text(node, "voxelSize/unit").unwrap_or_default())),
                channel: channel.first().map(|&(_, id, name)| (id, name)),
                // A display setting is an attribute too, but says nothing about where a volume belongs.
                others: others
                    .into_iter()
                    .filter(|it| it.0 != "displaysettings")
                    .map(|(kind, _, name)| (kind, name))
                    .collect(),
            })
        };
        let setups =
            all_at(root, "SequenceDescription/ViewSetups/ViewSetup").map(setup).collect::<Option<_>>();
        let view = |node| number(node, "timepoint").zip(number(node, "setup"));
        Ok(Self {
            setups: setups.ok_or("one of its setups has no id")?,
            times: child(root, "SequenceDescription/Timepoints")
                .and_then(time_points)
                .ok_or("its time points can't be read")?,
            missing: all_at(root, "SequenceDescription/MissingViews/MissingView").filter_map(view).collect(),
            registrations: all_at(root, "ViewRegistrations/ViewRegistration")
                .filter_map(|it| view(it).zip(registration(it)))
                .collect(),
        })
    }
}

fn list<N: std::str::FromStr, const LEN: usize>(text: &str) -> Option<[N; LEN]> {
    text.split_whitespace().map(|number| number.parse().ok()).collect::<Option<Vec<N>>>()?.try_into().ok()
}

/// Parses a range, a list, or a pattern such as `0, 4-10:2`.
fn time_points<'a>(node: Node<'a, 'a>) -> Option<Vec<u32>> {
    let pattern = match node.attribute("type")? {
        "range" => format!("{}-{}", text(node, "first")?, text(node, "last")?),
        "list" => Vec::from_iter(children(node, "id").filter_map(|id| id.text())).join(","),
        _ => text(node, "integerpattern").unwrap_or("0").to_owned(),
    };
    let mut times = Vec::new();
    for part in pattern.split([',', ';']) {
        let (range, step) = part.split_once(':').unwrap_or((part, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last, step] = [first, last, step].map(|number| number.trim().parse::<u32>().ok());
        let range = (first?..=last?).step_by(step.filter(|&step| step > 0)? as usize);
        (times.len() + range.size_hint().0 <= MAX_PLANES).then(|| times.extend(range))?;
    }
    Some(times)
}

/// Multiplies a view's transformations. The last one is applied first.
fn registration<'a>(node: Node<'a, 'a>) -> Option<Affine> {
    let parse = |it| {
        list::<f64, 12>(text(it, "affine")?).map(|all| std::array::from_fn(|row| all.as_chunks().0[row]))
    };
    let then = |outer: Affine, inner: Affine| {
        outer.map(|row| {
            let shift = |column| if column == 3 { row[3] } else { 0.0 };
            std::array::from_fn(|column| {
                (0..3).map(|at| row[at] * inner[at][column]).sum::<f64>() + shift(column)
            })
        })
    };
    children(node, "ViewTransform").map(parse).collect::<Option<Vec<Affine>>>()?.into_iter().reduce(then)
}
