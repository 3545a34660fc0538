//! The choice of transaction for a store.

use super::copies::Copies;
use super::interface::Transaction;
use super::renames::Renames;
use crate::storage::location::Location;

impl Location {
    /// The way in which this store replaces files all at once.
    pub fn transaction(&self) -> Box<dyn Transaction + '_> {
        self.objects().map_or(Box::new(Renames), |objects| Box::new(Copies(objects)) as Box<dyn Transaction>)
    }
}
