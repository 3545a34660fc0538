//! Visiting each node below a path.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::base::{Result, Workers};
use crate::pyramid::repair_live_image;
use crate::storage::{DOCUMENTS, EntryKind, Location, PRIVATE_FOLDER};
use crate::workflows::verify::findings::{Findings, is_damage};
use crate::workflows::verify::metadata::{Edition, topics};
use crate::workflows::verify::options::VerifyOptions;
use crate::workflows::verify::report::ProblemKind;
use crate::workflows::verify::target::CheckTarget;
use crate::zarr::{LABELS, Node, WriteState, is_image, is_plate, is_unfinished_plate};

/// Nodes below this are not visited, which bounds the stack.
const MAX_DEPTH: usize = 64;

pub(crate) struct Survey<'a> {
    /// Whether to clear away what writes have left, before looking at a node.
    tidies: bool,
    /// Whether to make each manifest list the files that are there.
    pub(super) accepts_missing: bool,
    pub(super) findings: &'a Findings,
    pub(super) workers: &'a Workers,
    /// With links resolved, so that nothing is checked twice and no loop is followed.
    visited: HashSet<PathBuf>,
    pub(super) subjects: Vec<CheckTarget>,
}

/// What the groups above a node say about it.
#[derive(Clone, Default)]
pub(super) struct ParentInfo {
    pub(super) depth: usize,
    /// The version of the nearest group that states one.
    pub(super) edition: Option<Edition>,
    /// The number of levels of the image that it lies in.
    pub(super) image_levels: Option<usize>,
    pub(super) is_label: bool,
    /// The depth of its plate.
    pub(super) plate_depth: Option<usize>,
    /// The ids of its plate's acquisitions.
    pub(super) acquisitions: Option<Vec<u64>>,
}

/// What a folder turns out to be.
pub(super) enum NodeKind {
    /// A node, and whether a write of it is unfinished.
    Node(Box<Node>, bool),
    Nothing,
    /// Its metadata can't be read, which has been reported; and whether that is for damage.
    Broken(bool),
    /// A write has it half done, which has been reported.
    InFlux,
}

impl<'a> Survey<'a> {
    pub fn of(
        root: &Location,
        options: &VerifyOptions,
        findings: &'a Findings,
        workers: &'a Workers,
    ) -> Result<Vec<CheckTarget>> {
        let mut survey = Self {
            tidies: options.repair,
            accepts_missing: options.accept_missing,
            findings,
            workers,
            visited: HashSet::new(),
            subjects: Vec::new(),
        };
        survey.is_new(root);
        let found = survey.look(root)?;
        let is_begun =
            !matches!(&found, NodeKind::Node(node, _) if is_plate(node)) && is_unfinished_plate(root);
        if is_begun {
            let message =
                "this plate lists no finished well yet. Wait for its write, or run that again with resume";
            findings.problem(root, ProblemKind::Incomplete, message);
        } else if let NodeKind::Nothing = found {
            let message = "it has no zarr.json, .zgroup or .zarray. Check the path, or restore that file";
            findings.problem(root, ProblemKind::Missing, message);
        }
        let is_plain_group = !is_begun
            && matches!(&found, NodeKind::Node(node, _) if !node.is_array && topics(node).is_empty());
        survey.enter(
            root,
            found,
            &ParentInfo { plate_depth: is_begun.then_some(1), ..ParentInfo::default() },
        )?;
        if is_plain_group
            && root.list().is_ok_and(|names| names.iter().all(|name| DOCUMENTS.contains(&name.as_str())))
        {
            findings.problem(
                root,
                ProblemKind::Missing,
                "it is an empty group. Check the path, or write the image",
            );
        } else if is_plain_group {
            findings.note(root, "this group has no NGFF metadata, so no reader takes it for an image");
        }
        Ok(survey.subjects)
    }

    /// Whether this is the first time that the walk comes by `location`.
    pub(super) fn is_new(&mut self, location: &Location) -> bool {
        self.visited.insert(location.path().canonicalize().unwrap_or_else(|_| location.path().into()))
    }

    pub(super) fn look(&self, location: &Location) -> Result<NodeKind> {
        self.workers.check()?;
        let (leftover, node) = match self.leftover(location) {
            Some(WriteState::Busy | WriteState::CutShort) => return Ok(NodeKind::InFlux),
            leftover => (leftover, Node::read(location)),
        };
        let is_unfinished = leftover == Some(WriteState::Unfinished);
        Ok(match node {
            // An interrupted overwrite leaves the old image whole.
            Ok(Some(node)) if !is_unfinished || node.is_array || is_image(&node) => {
                NodeKind::Node(node.into(), is_unfinished)
            }
            Ok(_) if is_unfinished => NodeKind::InFlux,
            Ok(_) => NodeKind::Nothing,
            Err(error) => {
                self.findings.failure(location, &error);
                NodeKind::Broken(is_damage(&error))
            }
        })
    }

    /// Reports what a write has left in a node, once any tidying is done.
    fn leftover(&self, node: &Location) -> Option<WriteState> {
        // A folder that can't be looked into is reported when its metadata is read.
        let found = WriteState::of(node).ok()?;
        if self.tidies && matches!(found, None | Some(WriteState::Litter)) && WriteState::is_deserted(node) {
            // This completes the manifests after a live writer. A node that can't have had one refuses.
            drop(repair_live_image(node, self.workers));
            node.join(PRIVATE_FOLDER).remove_if_empty();
        }
        let mut leftover = found?;
        if self.tidies && matches!(leftover, WriteState::CutShort | WriteState::Stale | WriteState::Litter) {
            let mended = if leftover == WriteState::Stale {
                repair_live_image(node, self.workers)
            } else {
                WriteState::tidy(node)
            };
            match mended.and_then(|()| WriteState::of(node)) {
                Ok(Some(remaining)) => leftover = remaining,
                Ok(None) => {
                    let done = match leftover {
                        WriteState::Litter => "leftovers were removed",
                        WriteState::Stale => "lower levels were brought up to date",
                        _ => "commit was finished",
                    };
                    self.findings.repaired(node, &format!("its {done}"));
                    return None;
                }
                Err(error) => self.findings.repair_failed(node, &error),
            }
        }
        let message = match leftover {
            WriteState::Idle => {
                self.findings
                    .note(node, "it is a mosaic that is still open, so it may change during the check");
                return None;
            }
            WriteState::Stale => {
                "a write into it was cut short, so its lower levels may be stale. Open it for writing, or verify with repair"
            }
            WriteState::Busy => "it is being written, so it was not checked. Verify it when that has ended",
            WriteState::Unfinished => "a write of it was interrupted. Run that write again with resume",
            WriteState::CutShort => "its commit was cut short, so it was not checked. Verify with repair",
            WriteState::Litter => "a write has left its private folder here. Verify with repair to remove it",
        };
        let kind = match leftover {
            WriteState::Litter => ProblemKind::Leftover,
            WriteState::Stale => ProblemKind::Stale,
            _ => ProblemKind::Incomplete,
        };
        self.findings.problem(node, kind, message);
        Some(leftover)
    }

    /// Checks what was found at `location`, and all that is below it.
    pub(super) fn enter(&mut self, location: &Location, found: NodeKind, context: &ParentInfo) -> Result<()> {
        let mut context = ParentInfo { depth: context.depth + 1, ..context.clone() };
        match found {
            _ if context.depth > MAX_DEPTH => {
                self.findings.note(location, "it is nested too deep to be checked. Verify it on its own");
                return Ok(());
            }
            NodeKind::InFlux => return Ok(()),
            NodeKind::Node(node, _) if node.is_array => {
                return self.open_array(*node).map_or(Ok(()), |array| self.add_array(array));
            }
            NodeKind::Node(node, is_unfinished) => self.group(&node, is_unfinished, &mut context)?,
            NodeKind::Nothing | NodeKind::Broken(_) => {}
        }
        self.unlisted(location, &context)
    }

    /// Visits the nodes in a folder that no metadata has led to.
    fn unlisted(&mut self, folder: &Location, context: &ParentInfo) -> Result<()> {
        if !folder.can_list() {
            return Ok(());
        }
        let names = folder.list().inspect_err(|error| self.findings.failure(folder, error));
        for name in names.unwrap_or_default().iter().filter(|name| !name.starts_with('.')) {
            self.workers.check()?;
            let child = folder.join(name);
            if matches!(child.kind(), Ok(Some(EntryKind::Folder))) && self.is_new(&child) {
                match self.look(&child)? {
                    // The group of labels gets its metadata with the first that is finished.
                    NodeKind::Nothing if name == LABELS => {
                        let is_finished =
                            |name: &String| matches!(Node::read(&child.join(name)), Ok(Some(_)));
                        if child.list().unwrap_or_default().iter().any(is_finished) {
                            let message =
                                "it has label images, but no metadata that lists them. Restore that file";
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
                        let message = "the plate doesn't list this image. If its write was stopped, run that again with resume";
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
