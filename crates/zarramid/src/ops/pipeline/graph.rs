//! The steps that some sources are made of, each listed once however many others read it.

use std::collections::{BTreeSet, HashMap};

use super::units::Units;
use crate::base::Region;
use crate::formats::{Granularity, Reduction, SharedSource, Source, Step, identity};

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

/// Returns whether reading all of `source` takes at most this many `calls` of users' functions, and `pixels` of all steps.
pub(crate) fn costs_at_most(source: SharedSource, mut calls: usize, mut pixels: usize) -> bool {
    let graph = Graph::new(vec![source], false);
    let mut reads = vec![Vec::new(); graph.nodes.len()];
    reads[graph.roots[0]].push(Region::whole(&graph.source(graph.roots[0]).info().shape));
    for (number, node) in graph.nodes.iter().enumerate().rev() {
        let mut made = std::mem::take(&mut reads[number]);
        let Some(left) = made.iter().try_fold(pixels, |left, it| left.checked_sub(it.volume())) else {
            return false;
        };
        pixels = left;
        let is_called = graph.source(number).info().is_computed && graph.reduction(number).is_none();
        if let Some(units) = node.units.as_ref().filter(|_| is_called) {
            let touched = BTreeSet::from_iter(made.iter().flat_map(|region| units.touching(region)));
            let Some(left) = calls.checked_sub(touched.len()) else { return false };
            (calls, made) = (left, touched.into_iter().flat_map(|unit| units.boxes(unit)).collect());
        }
        for (input, region) in graph.step(number).into_iter().flat_map(|step| step.needs(&made)) {
            reads[node.inputs[input]].push(region);
        }
    }
    true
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

    pub fn reduction(&self, node: usize) -> Option<&dyn Reduction> {
        self.step(node)?.reduction()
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
