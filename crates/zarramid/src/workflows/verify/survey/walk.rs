//! Visiting each node below a path.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::base::{Result, Workers};
use crate::pyramid::repair_live_image;
use crate::storage::{DOCUMENTS, EntryKind, Location, PRIVATE_FOLDER, RECONSOLIDATE};
use crate::workflows::verify::findings::{Findings, is_damage};
use crate::workflows::verify::metadata::{SpecVersion, sections};
use crate::workflows::verify::options::VerifyOptions;
use crate::workflows::verify::report::ProblemKind;
use crate::workflows::verify::target::CheckTarget;
use crate::zarr::{Consolidation, LABELS, Node, WriteState, is_image, is_plate, is_unfinished_plate};

/// Deeper nodes are not visited, which bounds the stack.
const MAX_DEPTH: usize = 64;

pub(crate) struct Survey<'a> {
    /// Whether to clean up after interrupted writes before checking a node.
    cleans_up: bool,
    /// Whether to rewrite each manifest to list the files that exist.
    pub(super) accepts_missing: bool,
    pub(super) findings: &'a Findings,
    pub(super) workers: &'a Workers,
    /// Canonical paths, so that nothing is checked twice and no loop of links is followed.
    visited: HashSet<PathBuf>,
    pub(super) targets: Vec<CheckTarget>,
}

/// What a node inherits from the groups above it.
#[derive(Clone, Default)]
pub(super) struct ParentInfo {
    pub(super) depth: usize,
    /// The version of the nearest group that states one.
    pub(super) spec: Option<SpecVersion>,
    pub(super) image_levels: Option<usize>,
    pub(super) is_label: bool,
    pub(super) plate_depth: Option<usize>,
    /// The acquisition ids of the enclosing plate.
    pub(super) acquisitions: Option<Vec<u64>>,
}

/// The result of reading a folder's metadata.
pub(super) enum NodeKind {
    /// A node, and whether it has an unfinished write.
    Node(Box<Node>, bool),
    Nothing,
    /// The metadata can't be read. Already reported.
    Unreadable {
        is_damaged: bool,
    },
    /// A write is running or was interrupted. Already reported.
    BeingWritten,
}

impl<'a> Survey<'a> {
    pub fn run(
        root: &Location,
        options: &VerifyOptions,
        findings: &'a Findings,
        workers: &'a Workers,
    ) -> Result<Vec<CheckTarget>> {
        let mut survey = Self {
            cleans_up: options.repair,
            accepts_missing: options.accept_missing,
            findings,
            workers,
            visited: HashSet::new(),
            targets: Vec::new(),
        };
        survey.mark_visited(root);
        let found = survey.read_node(root)?;
        let is_new_plate =
            !matches!(&found, NodeKind::Node(node, _) if is_plate(node)) && is_unfinished_plate(root);
        if is_new_plate {
            let message =
                "this plate lists no finished well yet. Wait for the write, or run it again with resume";
            findings.problem(root, ProblemKind::Incomplete, message);
        } else if let NodeKind::Nothing = found {
            let message =
                "there is no zarr.json, .zgroup or .zarray here. Check the path, or restore that file";
            findings.problem(root, ProblemKind::Missing, message);
        }
        let is_plain_group = !is_new_plate
            && matches!(&found, NodeKind::Node(node, _) if !node.is_array && sections(node).is_empty());
        survey.enter(
            root,
            found,
            &ParentInfo { plate_depth: is_new_plate.then_some(1), ..ParentInfo::default() },
        )?;
        let is_empty = |names: Vec<String>| names.iter().all(|name| DOCUMENTS.contains(&name.as_str()));
        if is_plain_group && root.list().is_ok_and(is_empty) {
            findings.problem(
                root,
                ProblemKind::Missing,
                "this is an empty group. Check the path, or write the image",
            );
        } else if is_plain_group {
            findings.note(root, "this group has no NGFF metadata, so readers won't open it as an image");
        }
        Ok(survey.targets)
    }

    /// Marks `location` as visited, and returns whether this is the first visit.
    pub(super) fn mark_visited(&mut self, location: &Location) -> bool {
        self.visited.insert(location.path().canonicalize().unwrap_or_else(|_| location.path().into()))
    }

    pub(super) fn read_node(&self, location: &Location) -> Result<NodeKind> {
        self.workers.check()?;
        let (state, node) = match self.check_write_state(location) {
            Some(WriteState::Busy | WriteState::CommitPending) => return Ok(NodeKind::BeingWritten),
            state => (state, Node::read(location)),
        };
        let is_unfinished = state == Some(WriteState::Unfinished);
        Ok(match node {
            // An interrupted overwrite leaves the old image whole.
            Ok(Some(node)) if !is_unfinished || node.is_array || is_image(&node) => {
                NodeKind::Node(node.into(), is_unfinished)
            }
            Ok(_) if is_unfinished => NodeKind::BeingWritten,
            Ok(_) => NodeKind::Nothing,
            Err(error) => {
                self.findings.failure(location, &error);
                NodeKind::Unreadable { is_damaged: is_damage(&error) }
            }
        })
    }

    /// Reports any running or interrupted write of `node`, after cleaning up if that was asked for.
    fn check_write_state(&self, node: &Location) -> Option<WriteState> {
        // An inaccessible folder is reported when its metadata is read.
        let found = WriteState::of(node).ok()?;
        if self.cleans_up
            && matches!(found, None | Some(WriteState::Leftovers))
            && WriteState::is_abandoned(node)
        {
            // Completes the manifests after a live write. Fails harmlessly for other nodes.
            drop(repair_live_image(node, self.workers));
            node.join(PRIVATE_FOLDER).remove_if_empty();
        }
        let mut state = found?;
        if self.cleans_up
            && matches!(state, WriteState::CommitPending | WriteState::Stale | WriteState::Leftovers)
        {
            let repaired = if state == WriteState::Stale {
                repair_live_image(node, self.workers)
            } else {
                WriteState::tidy(node)
            };
            match repaired.and_then(|()| WriteState::of(node)) {
                Ok(Some(remaining)) => state = remaining,
                Ok(None) => {
                    let done = match state {
                        WriteState::Leftovers => "leftovers were removed",
                        WriteState::Stale => "lower levels were brought up to date",
                        _ => "commit was finished",
                    };
                    self.findings.repaired(node, &format!("its {done}"));
                    return None;
                }
                Err(error) => self.findings.repair_failed(node, &error),
            }
        }
        let message = match state {
            WriteState::Idle => {
                self.findings.note(node, "this mosaic is still open, so it may change during the check");
                return None;
            }
            WriteState::Stale => {
                "a write into this image was cut short, so its lower levels may be stale. Open it for \
                 writing, or verify with repair"
            }
            WriteState::Busy => "it is being written, so it was not checked. Verify it after the write",
            WriteState::Unfinished => "a write here was interrupted. Run that write again with resume",
            WriteState::CommitPending => {
                "its commit was cut short, so it was not checked. Verify with repair"
            }
            WriteState::Leftovers => {
                "a write has left its private folder here. Verify with repair to remove it"
            }
        };
        let kind = match state {
            WriteState::Leftovers => ProblemKind::Leftover,
            WriteState::Stale => ProblemKind::Stale,
            _ => ProblemKind::Incomplete,
        };
        self.findings.problem(node, kind, message);
        Some(state)
    }

    /// Checks the node `found` at `location`, and everything below it.
    pub(super) fn enter(&mut self, location: &Location, found: NodeKind, context: &ParentInfo) -> Result<()> {
        let mut context = ParentInfo { depth: context.depth + 1, ..context.clone() };
        match found {
            _ if context.depth > MAX_DEPTH => {
                self.findings
                    .note(location, "this node is nested too deep to be checked. Verify it on its own");
                return Ok(());
            }
            NodeKind::BeingWritten => return Ok(()),
            NodeKind::Node(node, _) if node.is_array => {
                return self.open_array(*node).map_or(Ok(()), |array| self.add_array(array));
            }
            NodeKind::Node(node, is_unfinished) => self.check_group(&node, is_unfinished, &mut context)?,
            NodeKind::Nothing | NodeKind::Unreadable { .. } => {}
        }
        self.visit_unlisted(location, &context)
    }

    /// Reports that the consolidated metadata of `group` is withdrawn, or restores it if that was asked for.
    fn check_consolidation(&self, group: &Location) {
        if self.cleans_up {
            match Consolidation::only(group).restore().and_then(|()| group.join(RECONSOLIDATE).exists()) {
                Ok(false) => return self.findings.repaired(group, "its consolidated metadata was restored"),
                Ok(true) => {}
                Err(error) => self.findings.repair_failed(group, &error),
            }
        }
        let message =
            "a job has removed its consolidated metadata. Unless it is still running, verify with repair";
        self.findings.problem(group, ProblemKind::Leftover, message);
    }

    /// Visits the nodes in `folder` that no metadata lists.
    fn visit_unlisted(&mut self, folder: &Location, context: &ParentInfo) -> Result<()> {
        let names = folder.list_if_possible().inspect_err(|error| self.findings.failure(folder, error));
        let names = names.ok().flatten().unwrap_or_default();
        if names.iter().any(|name| name == RECONSOLIDATE) {
            self.check_consolidation(folder);
        }
        for name in names.iter().filter(|name| !name.starts_with('.')) {
            self.workers.check()?;
            let child = folder.join(name);
            if matches!(child.kind(), Ok(Some(EntryKind::Folder))) && self.mark_visited(&child) {
                match self.read_node(&child)? {
                    // The `labels` group gets its metadata when the first label image is finished.
                    NodeKind::Nothing if name == LABELS => {
                        let is_finished =
                            |name: &String| matches!(Node::read(&child.join(name)), Ok(Some(_)));
                        if child.list().unwrap_or_default().iter().any(is_finished) {
                            let message =
                                "the metadata file that lists these label images is missing. Restore it";
                            self.findings.problem(&child, ProblemKind::Missing, message);
                        }
                        self.enter(&child, NodeKind::Nothing, context)?;
                    }
                    // Rows and wells get their metadata once a well is finished.
                    NodeKind::Nothing
                        if context.plate_depth.is_none_or(|depth| context.depth > depth + 1) => {}
                    NodeKind::Node(node, false)
                        if is_image(&node) && context.plate_depth == Some(context.depth.wrapping_sub(2)) =>
                    {
                        let message = "the plate doesn't list this image. If the write was stopped, run it \
                                       again with resume";
                        self.findings.note(&child, message);
                        self.enter(&child, NodeKind::Node(node, false), context)?;
                    }
                    found => self.enter(&child, found, context)?,
                }
            }
        }
        Ok(())
    }
}
