//! The steps that some sources are made of, each listed once however many others read it.

use std::collections::{HashMap, HashSet};

use super::units::Units;
use crate::formats::{AsStep, Granularity, SharedSource, Source, Step};

pub(super) struct Graph<'a> {
    sources: Vec<SharedSource<'a>>,
    /// Each node comes after its inputs.
    pub nodes: Vec<GraphNode>,
    /// The node of each of the sources, which are called roots.
    pub roots: Vec<usize>,
}

#[derive(Default)]
pub(super) struct GraphNode {
    pub inputs: Vec<usize>,
    /// The nodes that read this one, each with the number that it has among their inputs.
    pub consumers: Vec<(usize, usize)>,
    /// The numbers of the roots that are this node.
    pub roots: Vec<usize>,
    /// The number of the first root that needs this node.
    pub first_root: usize,
    /// Set if several reads may ask for one unit, which must then be kept between them.
    pub units: Option<Units>,
}

/// Returns whether two of `sources` are made from the same block of some step.
pub(crate) fn share_blocks(sources: &[SharedSource]) -> bool {
    if sources.len() < 2 || sources.iter().all(|source| source.info().depth == 0) {
        return false;
    }
    let graph = Graph::new(sources.to_vec(), false);
    (1..sources.len()).any(|root| graph.follows_earlier_root(root))
}

/// Returns the sources that `source` is made from in the end, each once.
pub(crate) fn leaves(source: &dyn Source) -> Vec<&dyn Source> {
    let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![source]);
    while let Some(source) = pending.pop() {
        match source.step() {
            _ if !seen.insert(identity(source)) => {}
            Some(AsStep(step)) => pending.extend((0..step.input_count()).map(|number| step.input(number))),
            None => found.push(source),
        }
    }
    found
}

/// Sources are the same if their information is, since a reference or a handle has that of its source.
fn identity(source: &dyn Source) -> usize {
    std::ptr::from_ref(source.info()).addr()
}

impl<'a> Graph<'a> {
    /// `cuts_roots` says whether the reads of `sources` may cut through their blocks, or overlap.
    pub fn new(sources: Vec<SharedSource<'a>>, cuts_roots: bool) -> Self {
        let (mut nodes, mut numbers, mut roots) = (Vec::new(), HashMap::new(), Vec::new());
        for (root, source) in sources.iter().enumerate() {
            roots.push(add_node(source, root, &mut nodes, &mut numbers));
            nodes[roots[root]].roots.push(root);
        }
        let (mut graph, mut is_cut) = (Self { sources, nodes, roots }, vec![false; numbers.len()]);
        for number in (0..graph.nodes.len()).rev() {
            let GraphNode { consumers, roots, .. } = &graph.nodes[number];
            let cuts = |&(consumer, _): &(usize, usize)| {
                is_cut[consumer]
                    || graph.step(consumer).is_some_and(|it| !matches!(it.granularity(), Granularity::Pixel))
            };
            is_cut[number] = consumers.len() + roots.len() > 1
                || cuts_roots && !roots.is_empty()
                || consumers.iter().any(cuts);
            if is_cut[number] || graph.step(number).is_some() {
                graph.nodes[number].units = Units::of(graph.source(number));
            }
        }
        graph
    }

    pub fn source(&self, node: usize) -> &dyn Source {
        match &self.nodes[node] {
            GraphNode { roots, .. } if !roots.is_empty() => &self.sources[roots[0]],
            GraphNode { consumers, .. } => {
                let (consumer, input) = consumers[0];
                self.step(consumer).expect("only a step has inputs").input(input)
            }
        }
    }

    pub fn step(&self, node: usize) -> Option<&dyn Step> {
        self.source(node).step().map(|step| step.0)
    }

    /// Returns the node of each of `sources`, if it has one.
    pub fn find(&self, sources: &[SharedSource]) -> Vec<Option<usize>> {
        let numbers: HashMap<_, _> =
            (0..self.nodes.len()).map(|node| (identity(self.source(node)), node)).collect();
        sources.iter().map(|source| numbers.get(&identity(source)).copied()).collect()
    }

    /// Whether `root` needs units that an earlier root needs too.
    pub fn follows_earlier_root(&self, root: usize) -> bool {
        let mut is_needed = vec![false; self.nodes.len()];
        is_needed[self.roots[root]] = true;
        self.nodes.iter().enumerate().rev().any(|(number, node)| {
            let is_own = is_needed[number];
            node.inputs.iter().for_each(|&input| is_needed[input] |= is_own);
            is_own && node.units.is_some() && node.first_root < root
        })
    }
}

/// Adds `source` and its inputs unless they are there already, and returns its number.
fn add_node(
    source: &dyn Source,
    root: usize,
    nodes: &mut Vec<GraphNode>,
    numbers: &mut HashMap<usize, usize>,
) -> usize {
    if let Some(&number) = numbers.get(&identity(source)) {
        return number;
    }
    let inputs =
        source.step().into_iter().flat_map(|step| (0..step.0.input_count()).map(move |it| step.0.input(it)));
    let inputs = Vec::from_iter(inputs.map(|input| add_node(input, root, nodes, numbers)));
    let number = nodes.len();
    inputs.iter().enumerate().for_each(|(at, &input)| nodes[input].consumers.push((number, at)));
    nodes.push(GraphNode { inputs, first_root: root, ..GraphNode::default() });
    numbers.insert(identity(source), number);
    number
}
