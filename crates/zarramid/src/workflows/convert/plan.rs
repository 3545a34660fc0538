//! A conversion that has been checked, and can be printed or run.

use std::fmt;

use bytesize::ByteSize;

use crate::base::{Monitor, Result};
use crate::pyramid::{Plan, Summary};

/// How many images a printed plan describes.
const DESCRIBED: usize = 8;

type RunPlans = dyn FnOnce(&[Option<Plan>], &mut dyn Monitor) -> Result<Summary>;

/// What a [`Convert`](crate::Convert) request found, and what it would write. It displays as text for users.
#[must_use]
pub struct ConvertPlan {
    /// What the source is.
    pub(super) found: String,
    pub(super) images: Vec<Option<Plan>>,
    /// What happens besides writing those images.
    pub(super) afterwards: Option<String>,
    pub(super) run: Box<RunPlans>,
}

impl ConvertPlan {
    pub(super) fn new(
        found: String,
        images: Vec<Option<Plan>>,
        run: impl FnOnce(&[Option<Plan>], &mut dyn Monitor) -> Result<Summary> + 'static,
    ) -> Self {
        Self { found, images, afterwards: None, run: Box::new(run) }
    }

    /// The images that would be written. Those that a resumed conversion has finished are left out.
    pub fn images(&self) -> impl Iterator<Item = &Plan> {
        self.images.iter().flatten()
    }

    /// Writes them. Each appears whole or not at all.
    pub fn run(self, monitor: &mut dyn Monitor) -> Result<Summary> {
        (self.run)(&self.images, monitor)
    }
}

impl fmt::Display for ConvertPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Found {}", self.found)?;
        self.images().take(DESCRIBED).try_for_each(|image| write!(f, "\nWould write {image}"))?;
        let due = self.images().count();
        if due > DESCRIBED {
            let size = ByteSize(self.images().map(|image| image.pixel_bytes).sum());
            write!(f, "\nWould write {} more images, with {size} to read in all", due - DESCRIBED)?;
        }
        if due < self.images.len() {
            write!(
                f,
                "\nLooks finished already: {} of {} images",
                self.images.len() - due,
                self.images.len()
            )?;
        }
        self.afterwards.iter().try_for_each(|step| write!(f, "\nWould {step}"))
    }
}
