//! A conversion that has been checked, and can be printed or run.

use std::fmt;

use bytesize::ByteSize;

use crate::base::{Monitor, Result};
use crate::pyramid::{Plan, Summary};

/// The most images that a printed plan describes in full.
const MAX_DESCRIBED: usize = 8;

type RunPlans = dyn FnOnce(&[Option<Plan>], &mut dyn Monitor) -> Result<Summary>;

/// What a [`Convert`](crate::Convert) request found and would write. `Display` describes it for users.
#[must_use]
pub struct ConvertPlan {
    pub(super) source_summary: String,
    pub(super) images: Vec<Option<Plan>>,
    /// A description of any work besides writing the images, such as packing them.
    pub(super) final_step: Option<String>,
    pub(super) run: Box<RunPlans>,
}

impl ConvertPlan {
    pub(super) fn new(
        source_summary: String,
        images: Vec<Option<Plan>>,
        run: impl FnOnce(&[Option<Plan>], &mut dyn Monitor) -> Result<Summary> + 'static,
    ) -> Self {
        Self { source_summary, images, final_step: None, run: Box::new(run) }
    }

    /// Returns the plans of the images to write, without those that an earlier run has finished.
    pub fn images(&self) -> impl Iterator<Item = &Plan> {
        self.images.iter().flatten()
    }

    /// Runs the conversion. Each image is committed atomically.
    pub fn run(self, monitor: &mut dyn Monitor) -> Result<Summary> {
        (self.run)(&self.images, monitor)
    }
}

impl fmt::Display for ConvertPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Found {}", self.source_summary)?;
        self.images().take(MAX_DESCRIBED).try_for_each(|image| write!(f, "\nWould write {image}"))?;
        let pending = self.images().count();
        if pending > MAX_DESCRIBED {
            let size = ByteSize(self.images().map(|image| image.pixel_bytes).sum());
            write!(f, "\nWould write {} more images, with {size} to read in all", pending - MAX_DESCRIBED)?;
        }
        if pending < self.images.len() {
            let total = self.images.len();
            write!(
                f,
                "\nImages that look finished: {} of {total}. Their pixels were not compared",
                total - pending
            )?;
        }
        self.final_step.iter().try_for_each(|step| write!(f, "\nWould {step}"))
    }
}
